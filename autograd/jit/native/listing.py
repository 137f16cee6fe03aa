"""The native loops, written out for people."""

from __future__ import annotations

import string
from collections.abc import Iterator, Sequence

from autograd.jit.emit import Names
from autograd.jit.native.kernels import Call, Work
from autograd.jit.native.lowering import Lowering
from autograd.jit.native.nodes import Index, Linear, Node, Ref, identity, substitute
from autograd.jit.native.schedule import Group
from autograd.program.notation import ATOM, INFIX, PREFIX, SIGN, Expression

AXES = "ijklmn" + string.ascii_uppercase
LONGEST = 70  # characters in a formula, beyond which it gets a line of its own


def listing(calls: Sequence[tuple[str, list[Group]]], lowered: Lowering, names: Names) -> str:
    writer, lines = _Writer(lowered, names), []
    for name, groups in calls:
        lines.append(f"{name} runs these loops:")
        for group in groups:
            statements = [
                line for work in group.kernels for node in work.nodes for line in writer.statements(node, work)
            ]
            if group.rows:
                lines.append(f"  in chunks of {group.per_chunk:,} of the {group.rows:,} rows, shared among the cores:")
            lines += [f"  {'  ' * bool(group.rows)}{line}" for line in statements]
    return "".join(f"# {line}\n" for line in lines)


class _Writer:
    def __init__(self, lowered: Lowering, names: Names) -> None:
        self.names = names
        self.vars = {ref.node: var for var, ref in reversed(lowered.refs.items()) if ref == ref.node.whole()}
        self.vars |= {node: var for var, node in lowered.outside.items()}
        self.state = {id(node.array): var for var, node in lowered.outside.items() if var.source == "state"}

    def name(self, node: Node) -> str:
        var = self.state.get(id(node.array)) or self.vars.get(node)  # what is computed in place takes the state's name
        node.name = node.name or (self.names[var] if var else self.names.new("t#"))
        return node.name

    def statements(self, node: Node, work: Work) -> Iterator[str]:
        self.before: list[str] = []
        self.known: dict[tuple, Expression] = {}
        self.ndim = len(node.space)
        here = identity(self.ndim)
        if isinstance(work, Call):
            yield f"{self.name(node)} = {node.op.__name__}({', '.join(self.name(arg.node.owner) for arg in node.args)})"
            return
        text = self.formula(node, here).text
        ranges = [f"{AXES[axis]} < {n}" for axis, n in enumerate(node.space)]
        if node.kind == "reduce":
            text = f"{node.op.__name__.replace('add', 'sum')}({text} for {', '.join(ranges[len(node.shape) :])})"
        target = node.op if node.kind == "write" else Ref(node, here[: len(node.shape)], node.space)
        if node.kind == "reduce" and work.steps[-1].what is not node.owner:
            target = Ref(work.steps[-1].what, target.index, node.space)
        line = f"stop unless {text}" if node.kind == "guard" else f"{self.element(target.node, target.index)} = {text}"
        head = f"for {', '.join(ranges[: len(node.shape)])}:" if node.shape else ""
        if self.before:
            yield from [head] * bool(head) + [f"{'  ' * bool(head)}{each}" for each in (*self.before, line)]
        else:
            yield f"{head} {line}".lstrip()

    def element(self, node: Node, index: Index) -> str:
        name = self.name(node.owner) + f".reshape{node.shape}" * (node.shape != node.owner.shape)
        return f"{name}[{', '.join(map(_linear, index))}]" if index else name

    def value(self, ref: Ref, reader: Index) -> Expression:
        node, index = ref.node, tuple(substitute(form, reader, self.ndim) for form in ref.index)
        if node.kind == "number":
            return Expression(f"{node.op:g}", SIGN if node.op < 0 else ATOM)
        if node.is_stored:
            return Expression(self.element(node, index))
        if (node, index) not in self.known:
            self.known[node, index] = written = self.formula(node, index)
            if len(written.text) > LONGEST:
                self.known[node, index] = Expression(f"v{len(self.before) + 1}")
                self.before.append(f"v{len(self.before) + 1} = {written.text}")
        return self.known[node, index]

    def formula(self, node: Node, index: Index) -> Expression:
        args = [self.value(arg, index) for arg in node.args]
        if node.kind not in ("map", "loop") or not node.op:
            return args[0]
        function = node.op[0] if node.kind == "map" else node.op
        if function in INFIX:
            sign, binding = INFIX[function]
            return Expression(f"{args[0].within(binding)} {sign} {args[1].within(binding + 1)}", binding)
        if function in PREFIX:
            return Expression(PREFIX[function] + args[0].within(ATOM), SIGN)
        return Expression(f"{function.__name__}({', '.join(arg.text for arg in args)})")


def _linear(form: Linear) -> str:
    terms = [
        AXES[axis] if factor == 1 else f"{factor} * {AXES[axis]}" for axis, factor in enumerate(form[1:]) if factor
    ]
    return " + ".join(terms + [str(form[0])] * (bool(form[0]) or not terms)).replace("+ -", "- ")
