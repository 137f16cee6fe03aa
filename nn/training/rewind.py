"""Taking training back a few steps, without paying for a copy of the weights at each one."""

import time
from collections.abc import Callable

import numpy as np

from autograd import Observer
from nn.layers.module import Module
from nn.training.optim import Optimizer

Batch = np.ndarray | None  # the numbers of a batch's rows, or None for all
STEPS_APART, SECONDS_APART = 256, 1.0  # between copies, and so the most that is ever done again


class Diverged(Exception):
    """A loss or a weight is no longer finite."""


class Rewinder:
    """Takes training steps, and keeps a recent copy of the state with the batches taken since.

    Steps are deterministic, so any state in between comes back by taking those batches again.
    """

    def __init__(self, model: Module, optimizer: Optimizer, step: Callable[[Batch], float]) -> None:
        self.optimizer, self.step = optimizer, step
        self.tensors = list(dict.fromkeys([*model.state_tensors().values(), *optimizer.params]))
        self.generators = [rng for _, rng in model.named_generators()]
        self.kept: tuple[tuple, list[Batch]] = self._copy(), []  # replaced as one, since Ctrl-C may come at any time
        self.due = time.monotonic() + SECONDS_APART

    def _copy(self) -> tuple:
        states = [rng.bit_generator.state for rng in self.generators]
        return [tensor.detach() for tensor in self.tensors], self.optimizer.state_dict(), states

    def has_stepped(self) -> bool:
        return bool(self.kept[1])

    def weights_are_finite(self) -> bool:
        return all(np.isfinite(p.detach()).all() for p in self.optimizer.params)

    def advance(self, batch: Batch) -> float:
        """Take a step and return its loss. Raises Diverged if that is not finite."""
        due = len(self.kept[1]) >= STEPS_APART or time.monotonic() > self.due
        if due and not self.weights_are_finite():
            raise Diverged("a weight stopped being finite")
        copy = self._copy() if due else None
        loss = self.step(batch)
        if loss - loss != 0:
            raise Diverged(f"the loss became {loss}")
        if copy:  # only now is it known to be good
            self.kept, self.due = (copy, [batch]), time.monotonic() + SECONDS_APART
        else:
            self.kept[1].append(batch)
        return loss

    def copy_next(self) -> None:
        """Something other than a step has changed the state, so taking steps again won't get past here."""
        self.due = 0

    def undo(self, steps: int) -> bool:
        """Go back to before the last `steps` finished steps. Returns whether it could go back further."""
        batches = self.kept[1][: max(len(self.kept[1]) - steps, 0)]
        self._restore()
        try:
            for batch in batches:
                Observer.unseen(self.step, batch)
        except KeyboardInterrupt:
            self._restore()
            return False
        return bool(batches)

    def _restore(self) -> None:
        values, optimizer_state, states = self.kept[0]
        for tensor, value in zip(self.tensors, values, strict=True):
            tensor.data = value
        self.optimizer.load_state_dict(optimizer_state)
        for rng, state in zip(self.generators, states, strict=True):
            rng.bit_generator.state = state
