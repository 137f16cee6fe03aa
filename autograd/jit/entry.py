"""The door to a compiled program: check that it fits the call, run it, and hand out its results.

This is generated code too, since on a small network a loop over the checks would cost more than the step.
"""

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.lifetimes import cut_off
from autograd.engine.trees import attributes, children, is_nest, with_attributes
from autograd.graph import Array, Node, Options, recording
from autograd.jit.capture import is_array_argument
from autograd.jit.emit import Emitter
from autograd.jit.resuming import Mismatch, load
from autograd.program.facts import HELPERS, Fact
from autograd.program.guards import Watch
from autograd.program.program import Program, Result, Var
from autograd.tensor import Tensor, wrap

MISS = object()  # the program does not fit this call, and has changed nothing

_NOT_RECORDED = (
    "it came out of a jit function, which keeps no graph. Call backward() inside that function, "
    "or apply jit outermost, as in jit(grad(f))"
)


def _overlap(arrays: list[np.ndarray], others: list[np.ndarray]) -> bool:
    return any(sum(np.may_share_memory(array, other) for other in others) > 1 for array in arrays)


def result_tensor(value: np.ndarray, node: Node | None, grad: np.ndarray | None) -> Tensor:
    tensor = wrap(value)
    tensor.node, tensor._storage.grad = node, grad
    return tensor


def keeps_no_graph(result: Result) -> Node | None:
    node = cut_off("jit", _NOT_RECORDED) if result.needs_gradient else None
    if node:
        node.notes["finished"] = result.finished
    return node


class Entry:
    def __init__(self, program: Program, watch: Watch, flags: list[Fact], args: tuple, kwargs: Options) -> None:
        """`watch` has the facts that must hold before a call, and `flags` those that the call makes true."""
        self.program, self.watch, self.flags = program, watch, flags
        self.held: Options = {"np": np, "MISS": MISS, "recording": recording, **HELPERS}
        self.reads: list[str] = []  # take the arguments apart, each line leaving on a mismatch
        self.values: list[str] = []  # what `step` is called with
        self.arguments = iter(program.arguments)
        self.updated: set[int] = set()  # the ids of the arrays that the program writes to
        self.alike: dict[tuple, dict[str, int]] = {}  # by shape and dtype: each array's place, and its id
        self.match(args, "args")
        self.match(kwargs, "kwargs") if kwargs else self.require("not kwargs")
        for key, arrays in self.alike.items() if watch.tests_identity else ():  # it may ask whether `a is b`
            arrays |= {self.hold(x): id(x) for _, x in watch.arrays if (x.shape, x.dtype) == key}
            if len(arrays) > 1:
                self.require(f"len({{{', '.join(f'id({x})' for x in arrays)}}}) == {len({*arrays.values()})}")
        self.require("recording.get()" if recording.get() else "not recording.get()")
        for fact in watch.facts:
            self.require(fact.test.format(self.hold(fact.holder), self.hold(fact.seen)))
        for tensor in program.state.values():
            self.require(f"{self.hold(tensor)}.node is {self.hold(tensor.node)}")
        for tensor, old in program.old_grads:
            self.require(f"{self.hold(tensor.storage)}.grad is {'not ' * bool(old)}None")
            if old:
                self.values.append(f"np.array({self.hold(tensor.storage)}.grad, order='C')")

    def finish(self, emitter: Emitter) -> Function:
        """The function that takes a call's `args` and `kwargs`, and gives its result or MISS."""
        self.updated.update(id(var.value) for var in self.program.writes if var.source == "state")
        self.held["step"], self.held["finish_step"] = load(emitter)
        lines = ["try:", *_indent(self.reads), "except (LookupError, AttributeError):", "    return MISS", *self.run()]
        exec("\n".join(["def enter(args, kwargs):", *_indent(lines)]), self.held)
        enter = self.held.pop("enter")
        return np.errstate(all="ignore")(enter) if emitter.calls_numpy else enter

    def hold(self, x: Array) -> str:
        name = f"held{len(self.held)}"
        self.held[name] = x
        return name

    def require(self, test: str) -> None:
        self.reads.append(f"if not ({test}): return MISS")

    def match(self, x: Array, place: str) -> None:
        """Check that the argument at `place` is what `x` was, apart from the numbers in arrays."""
        name = f"x{len(self.reads)}"
        self.reads.append(f"{name} = {place}")
        same_type = f"type({name}) is {self.hold(type(x))}"
        if isinstance(x, dict | list | tuple):
            size = f"list({name}) == {self.hold(list(x))}" if isinstance(x, dict) else f"len({name}) == {len(x)}"
            self.require(f"{same_type} and {size}")
            for key in x if isinstance(x, dict) else range(len(x)):
                self.match(x[key], f"{name}[{self.hold(key)}]")
        elif is_nest(type(x)):
            self.require(f"{same_type} and len({self.hold(attributes)}({name})) == {len(attributes(x))}")
            for key, item in attributes(x).items():
                self.match(item, f"getattr({name}, {self.hold(key)})")
        elif is_array_argument(x):
            self.alike.setdefault((x.shape, x.dtype), {})[place] = id(x)
            self.match_array(x, name, same_type, next(self.arguments))
        elif isinstance(x, int | float | complex | str | slice | range):
            self.require(f"{name} is {self.hold(x)} or same_number({name}, {self.hold(x)})")
        else:
            self.require(f"{name} is {self.hold(x)}")

    def match_array(self, x: Array, name: str, same_type: str, var: Var) -> None:
        written = var in self.program.writes
        self.require(same_type)
        if isinstance(x, Tensor):
            self.reads += [f"value = {name}.{'data' if self.program.writes else '_storage.read(False)'}"]
            self.require(f"{name}.node is None")
            self.reads += [f"{name} = value"]
            x = x.data if self.program.writes else x.storage.read(keep=False)
        self.require(f"{name}.shape == {x.shape} and {name}.strides == {x.strides}")
        self.require(f"{name}.dtype is {self.hold(x.dtype)} or {name}.dtype == {self.hold(x.dtype)}")
        if any(
            var.source == "state" for var in self.program.writes
        ):  # it must not be the .data of a Tensor that changes on the way, or a view of that
            self.require(f"id({name} if {name}.base is None else {name}.base) not in {self.hold(self.updated)}")
        as_traced = isinstance(x, np.ndarray) and Var(x).layout == var.layout
        if written:
            self.require(f"{as_traced} and {name}.flags.writeable")
        self.values.append(name if as_traced else f"np.array({name})")

    def run(self) -> list[str]:
        program, lines = self.program, []
        if written := [
            name for name, var in zip(self.values, program.arguments, strict=False) if var in program.writes
        ]:
            captured = [*(var.value for var in program.state), *(array for _, array in self.watch.arrays)]
            everything = [*self.values[: len(program.arguments)], *map(self.hold, captured)]
            lines.append(f"if {self.hold(_overlap)}([{', '.join(written)}], [{', '.join(everything)}]): return MISS")
        sources = [f"{self.hold(bits)}.state" for bits in program.generators]
        lines += [f"state{i} = {source}" for i, source in enumerate(sources)]
        call = f"outputs = step({', '.join(self.values)})"
        rewind = _indent([f"{source} = state{i}" for i, source in enumerate(sources)])
        places = (f"outputs[{i}]" for i in range(len(program.outputs)))
        built = {result: self.build(result, next(places), result.grad and next(places)) for result in program.results}
        ending = [f"{self.hold(tensor.storage)}.grad = {var and next(places)}" for tensor, var in program.new_grads]
        ending += [f"{self.hold(flag.restore)}()" for flag in self.flags]
        on_error = ["if (outputs := finish_step(error)) is None:", *rewind, "    raise", *ending, "raise"]
        lines += ["try:", f"    {call}", f"except {self.hold(Mismatch)}:", "    outputs = None"]
        lines += ["except BaseException as error:", *_indent(on_error)]
        return [
            *lines,
            "if outputs is None:",
            *rewind,
            "    return MISS",
            *ending,
            f"return {self.nest(program.returned, built)}",
        ]

    def build(self, result: Result, value: str, grad: Array) -> str:
        if result.form != "tensor":
            return value + {"array": "", "scalar": "[()]", "number": ".item()"}[result.form]
        value += "[()]" * isinstance(result.var.value, np.generic)
        return f"{self.hold(result_tensor)}({value}, {self.hold(keeps_no_graph(result))}, {grad})"

    def nest(self, x: Array, built: dict[Result, str]) -> str:
        if isinstance(x, dict):
            return f"{{{', '.join(f'{self.hold(key)}: {self.nest(item, built)}' for key, item in x.items())}}}"
        if isinstance(x, list | tuple):
            items = "".join(f"{self.nest(item, built)}, " for item in x)
            return f"{self.hold(getattr(x, '_make', type(x)))}(({items}))"
        if is_nest(type(x)):
            return f"{self.hold(with_attributes)}({self.hold(x)}, {self.nest(children(x), built)})"
        return built[x] if isinstance(x, Result) else self.hold(x)


def _indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
