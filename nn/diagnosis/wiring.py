"""Slips in how a model is put together. Each finding names the line to look at, if the source shows one."""

import inspect
import re
from collections.abc import Container, Iterable, Iterator

import numpy as np

from autograd import Graph, Operation, Tensor
from nn.diagnosis.inspection import Inspection, try_out
from nn.diagnosis.scratch import own_code
from nn.diagnosis.structure import Structure, is_product
from nn.diagnosis.symptoms import Finding
from nn.layers.activations import Array, log_softmax_op, sigmoid_op, softmax_op
from nn.layers.module import Module
from nn.training.losses import bce_op, bce_with_logits_op

OVERCONFIDENT = 4  # times the loss of even odds, for inputs of size 1

UNMIX = "Axis 0 counts the samples, so take a softmax, a mean or a sum over axis=-1. To swap axes, use transpose."
REGISTER = (
    "Create each layer in __init__ and assign it to an attribute, not only to a variable in a lambda. "
    "Or freeze it with requires_grad = False."
)


def unlisted_parameters(graph: Graph, listed: Iterable[Tensor]) -> list[str]:
    """In words, each trainable Tensor in the graph that is not among those listed."""
    return _strays(graph.operations, set(map(graph.find, listed)))


def _strays(steps: list[Operation], known: Container[Operation | None]) -> list[str]:
    found = {}
    for step in steps:
        for i, parent in step.parents.items():
            if not parent.op.rules and parent not in known:
                place = f" in a {type(step.blocks[-1]).__name__}" if step.blocks else ""
                found[parent] = f"a trainable Tensor of shape {step.args[i].shape}{place}"
    return list(found.values())


def _line_with(model: Module, pattern: str) -> str:
    """A sentence that points to the first such line in the model's own forward code, or nothing."""
    for function in own_code(model):
        try:
            lines, first = inspect.getsourcelines(function)
        except OSError:  # as for code that was typed at a prompt
            continue
        for number, line in enumerate(lines, first):
            if re.search(pattern, line.partition("#")[0]) and not line.lstrip().startswith("def "):
                return f" See {function.__code__.co_filename}, line {number}: `{line.strip()}`."
    return ""


def unregistered_parameter(seen: Inspection) -> Iterator[Finding]:
    if seen.output is not None:
        strays = [x for y in tensors_in(seen.output) for x in unlisted_parameters(Graph(y), seen.model.parameters())]
    else:  # in a watched pass, a stray may also be an input that needs a gradient
        strays = [] if seen.has_learned else _strays(seen.model_steps, seen.weight_names)
    if strays:
        line = _line_with(seen.model, r"\b(Linear|Conv2d|Embedding|\w+Norm|MLP|Parameter)\(|requires_grad")
        others = f", and on {len(strays) - 1} more" * (len(strays) > 1)
        evidence = f"The output depends on {strays[0]}{others} that the model does not list.{line}"
        yield Finding("unregistered-parameter", None, evidence, REGISTER)


def tensors_in(output: Array) -> list[Tensor]:
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else [output]
    return [x for x in parts if isinstance(x, Tensor)]


def no_gradient(seen: Inspection, reached_before: set[str]) -> Iterator[Finding]:
    found = seen.reached() | reached_before
    if missed := [name for name, p in seen.model.named_parameters() if p.requires_grad and name not in found]:
        line = _line_with(
            seen.model, r"\.(detach|numpy|item)\(|\.data\b|no_grad|\b(sign|round|rint|floor|ceil|argmax)\("
        )
        yield Finding(
            "no-gradient",
            missed[-1].rpartition(".")[0] or missed[-1],
            f"The loss sends no gradient to {', '.join(missed[:6] + ['...'] * (len(missed) > 6))}.{line}",
            "Take out the .detach(), .data, .numpy() or step function between that layer and the loss, and check that "
            "forward uses the layer. If it is meant to stay as it is, set requires_grad = False.",
        )


def rows_mixed(seen: Inspection) -> Iterator[Finding]:
    """Give one row other company, and see whether its output changes. In eval mode, BatchNorm does not mix."""
    model, X = seen.model, seen.X
    is_own_norm = [
        type(x).__module__[:3] != "nn." and "batchn" in type(x).__name__.lower() for _, x in model.named_modules()
    ]
    for step in seen.model_steps[-1:] if X is None else ():  # with no data to try, only the commonest case shows
        if step.op in (softmax_op, log_softmax_op) and step.out.ndim > 1 and step.kwargs["axis"] == 0:
            yield Finding("rows-mixed", seen.place(step) or None, f"A {step.op.name} runs down axis 0.", UNMIX)
    if X is None or len(X) < 2 or any(is_own_norm):
        return

    def run(rows: np.ndarray) -> Tensor | None:
        return next(iter(tensors_in(try_out(model, rows))), None)

    def differ(a: Array, b: Array, row: int) -> bool:
        if np.shape(a)[:1] != (len(X),) or np.shape(a) != np.shape(b) or not np.isfinite([a, b]).all():
            return False
        return bool(np.max(abs(a[row] - b[row]), initial=0) > np.finfo(a.dtype).eps ** 0.4 * np.max(abs(a), initial=0))

    together, again = run(X), run(X)
    if together is None or again is None or together.dtype.kind != "f":
        return
    if not np.array_equal(together.numpy(), again.numpy()):
        return  # it draws random numbers of its own
    for row in 0, len(X) - 1:
        if (alone := run(X[[row] * len(X)])) is not None and differ(together.numpy(), alone.numpy(), row):
            structure = Structure(model, Graph(together))
            pairs = zip(structure.graph.operations, Graph(alone).operations, strict=False)
            first = next((a for a, b in pairs if a.parents and differ(a.out, b.out, row)), None)
            line = _line_with(model, r"axis\s*=\s*0|[(,]\s*0\s*\)") or _line_with(model, r"\.(reshape|mean|sum|T)\b")
            yield Finding(
                "rows-mixed",
                (structure.place(first) or None) if first else None,
                f"The output for row {row} changes when only the other rows do"
                f"{f', first at a {first.op.name}' if first else ''}.{line}",
                UNMIX,
            )
            return


def double_softmax(seen: Inspection) -> Iterator[Finding]:
    for step in seen.graph.operations:
        if not (made := step.parents.get(0)):
            continue
        while made.op.moves and made.parents:  # as by a reshape
            made = next(iter(made.parents.values()))
        x, axis = step.args[0], step.kwargs.get("axis", -1)
        if step.op in (softmax_op, log_softmax_op):
            sums_to_one = x.size and x.shape[axis] > 1 and x.min() >= 0 and np.allclose(x.sum(axis), 1, 1e-4)
            is_twice = sums_to_one or (
                made.op is sigmoid_op and step.op is log_softmax_op and made in seen.model_steps[-1:]
            )
        else:
            is_twice = step.op in (bce_with_logits_op, sigmoid_op) and made.op is sigmoid_op
        if is_twice and made.parents:
            yield Finding(
                "double-softmax",
                seen.place(made) or None,
                f"Numbers that are already probabilities go into {step.op.name}, which takes logits. So the model can "
                f"never be sure, and learns slowly.{_line_with(seen.model, r'softmax|sigmoid|exp')}",
                "End the model with its last linear layer (in an MLP, output=None). Apply the softmax or the sigmoid "
                "only to read its predictions.",
            )


def overconfident_start(seen: Inspection, first_loss: float) -> Iterator[Finding]:
    inputs = [x.inputs for x in seen.layers if is_product(x.step) and not x.sources]
    size, even = max([1, *(np.sqrt(np.mean(abs(x) ** 2.0)) for x in inputs)]), _loss_of_even_odds(seen)
    if any(map(_classifies, seen.graph.operations)) and first_loss > OVERCONFIDENT * size * even:
        yield Finding(
            "overconfident-start",
            seen.layers[-1].name if seen.layers else None,
            f"The untrained loss is {first_loss:.4g}, where even odds would score {even:.4g}. The model starts out "
            "sure and wrong, and its first steps go into shrinking its outputs.",
            "Start the last layer from smaller weights: multiply them by 0.01, and set its bias to 0.",
        )


def _classifies(step: Operation) -> bool:
    return step.op in (log_softmax_op, softmax_op, bce_op, bce_with_logits_op) or step.op.like is np.log


def _loss_of_even_odds(seen: Inspection) -> float:
    """No less than log(classes), since a guess that knows of a rare class scores far better than any start can."""
    classes = seen.model_steps[-1].out.shape[-1:] if seen.model_steps else ()
    return max(seen.guess, float(np.log(max([2, *classes]))))
