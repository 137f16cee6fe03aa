"""Slips in a training loop, from what `nn.watch` saw of it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nn.diagnosis.inspection import Inspection
from nn.diagnosis.symptoms import Finding
from nn.layers.activations import log_softmax_op, sigmoid_op, softmax_op
from nn.training.history import History

MOST_LOSSES = 1000


class Watched(History):
    """A history whose `loss` is counted in backward passes, with the evidence about the loop."""

    unit = "step"

    def __init__(self) -> None:
        super().__init__()
        self.count = 0  # of backward passes
        self.steps: list[int] = []  # where each of `loss` starts. In a long run, that is the mean of several
        self.first_loss = float("nan")
        self.reached: set[str] = set()  # the parameters that any pass sent a gradient to
        self.has_moved = False  # whether any weight has ever changed
        self.is_negated = False  # whether a loss of nn's went into the backward pass with a minus sign
        self.lines: list[Any] = []  # that of the first backward pass, and the rest of its block
        self.evaluations: list[Any] = []  # the lines that ran the model in train mode, for no backward pass
        # Of the updates that were looked at: "all" and "piled" from one set, "downhill" and "uphill" from another.
        self.updates = Counter[str]()
        self._width, self._counts = 1, list[int]()  # how many steps a point of the curve spans, and how many each has

    def note(self, loss: float) -> None:
        """Add this step's loss to the curve. When that is too long, its points are averaged in pairs."""
        if self.steps and self.steps[-1] // self._width == self.count // self._width:
            self._counts[-1] += 1
            self.loss[-1] += (loss - self.loss[-1]) / self._counts[-1]
            return
        if len(self.loss) == MOST_LOSSES:
            self.loss = [(a + b) / 2 for a, b in zip(self.loss[::2], self.loss[1::2], strict=True)]
            self.steps, self._counts, self._width = self.steps[::2], self._counts[::2], 2 * self._width
        self.loss.append(loss)
        self.steps.append(self.count)
        self._counts.append(1)

    def places(self, curve: list[float]) -> list[int]:
        return self.steps

    def line_with(self, pattern: str) -> Any:
        return next((line for line in self.lines if re.search(pattern, line.code.partition("#")[0])), None)


UPDATE = r"\.(step|descend)\(|[-+]=.*grad|\.data\b.*=.*grad"


def _at(line: Any) -> str:
    return f"{line.file}, line {line.line}" + f" (`{line.code}`)" * bool(line.code)


def never_updated(run: Watched) -> Iterator[Finding]:
    if run.has_moved:
        return
    evidence = f"No weight changed in {run.count:,} backward pass{'es' * (run.count != 1)}."
    update, clearing = run.line_with(UPDATE), run.line_with(r"zero_grad\(|\.grad\b.*= *(None|0)")
    if not run.count:
        evidence = "No backward pass reached this model, and no weight changed."
        cure = "Call loss.backward() and then optimizer.step() inside the `with` block, on the model that is watched."
    elif update and clearing and clearing.line < update.line:
        evidence += f" The gradients are cleared at {_at(clearing)}, before the update can use them."
        cure = "Call zero_grad() first, then backward(), then step()."
    elif update:
        evidence += f" The update at {_at(update)} does not move this model."
        cure = (
            "Build the optimizer from this model's parameters(), after the last time that you make the model, with a "
            "learning rate above 0. By hand, update in place: p.data -= lr * p.grad."
        )
    else:
        evidence += f" The backward pass is at {_at(run.lines[0])}." if run.lines else ""
        cure = "Call optimizer.step() after backward() and before zero_grad(). It must hold this model's parameters()."
    yield Finding("never-updated", None, evidence, cure)


def gradients_not_reset(run: Watched) -> Iterator[Finding]:
    if run.updates["piled"] > run.updates["all"] / 2:
        yield Finding(
            "gradients-not-reset",
            None,
            f"{run.updates['piled']} of the {run.updates['all']} updates that were checked used the gradient of the "
            "update before as well, since backward() adds to .grad.",
            f"Call optimizer.zero_grad(), or set each p.grad = None, before {_at(run.lines[0])}.",
        )


def climbing(run: Watched, seen: Inspection) -> Iterator[Finding]:
    """A score may be driven up on purpose, so the loss must also have ended no better than a guess's."""
    uphill, looked = run.updates["uphill"], run.updates["uphill"] + run.updates["downhill"]
    if seen.has_learned or not run.loss:
        return
    if uphill > 0.75 * looked and not run.loss[-1] < 0 and not run.loss[-1] < run.first_loss:
        line = run.line_with(UPDATE)
        yield Finding(
            "climbing",
            None,
            f"{uphill} of the {looked} updates that were checked went along the gradient, and not against it. The loss "
            f"went from {run.first_loss:.4g} to {run.loss[-1]:.4g}.",
            f"Subtract the gradient: p.data -= lr * p.grad, with lr above 0.{f' See {_at(line)}.' if line else ''}",
        )
    elif run.is_negated or (run.loss[-1] < min(run.first_loss, 0) and _should_be_positive(run, seen)):
        yield Finding(
            "climbing",
            None,
            f"What goes into {_at(run.lines[0])} is minus the loss. It fell to {run.loss[-1]:.4g}, so the loss rose.",
            "Flip its sign. The losses of nn already have the minus of a negative log-likelihood.",
        )


def _should_be_positive(run: Watched, seen: Inspection) -> bool:
    """If the loss that `diagnose` was given is, or if this one is made from the log of a probability."""
    ops = {step.op for step in seen.graph.operations}
    has_log = log_softmax_op in ops or (any(op.like is np.log for op in ops) and bool(ops & {softmax_op, sigmoid_op}))
    return seen.loss > seen.guess > 0 or (has_log and max(run.loss) < 0 and run.loss[-1] < 2 * run.first_loss)


def dropout_in_evaluation(run: Watched) -> Iterator[Finding]:
    if run.evaluations and run.count:
        yield Finding(
            "dropout-in-evaluation",
            None,
            f"{_at(run.evaluations[0])} runs the model in train mode, and no backward pass follows. So Dropout drops "
            "units there, and BatchNorm uses and learns the statistics of those rows.",
            "Call model.eval() before that line, and model.train() after it.",
        )
