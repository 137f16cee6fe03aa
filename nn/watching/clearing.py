"""Whether gradients are cleared between one update and the next."""

from collections import Counter

from autograd import Tensor

CHECKED_STEPS, MOST_CHECKED_STEPS = 64, 2000  # the second, if it takes so many to see a few updates


class Clearing:
    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts
        self.prints: list[bytes] = []  # of the parameters, at the last pass that was followed
        self._step = -2
        self._updated: list[Tensor] = []  # by the last update
        self._is_carried = False  # whether its gradients have been there at every pass since

    def is_due(self, step: int) -> bool:
        return step < (CHECKED_STEPS if self.counts["all"] >= 4 else MOST_CHECKED_STEPS)

    def follow(self, step: int, parameters: list[Tensor], prints: list[bytes]) -> None:
        """Call this before a pass adds to `.grad`. An update is piled if it used the gradients of the one before."""
        changed = [p for p, old, new in zip(parameters, self.prints, prints, strict=False) if old != new]
        if step != self._step + 1:
            self._updated, self._is_carried = [], False
        elif changed:
            self.counts.update(["all"] * bool(self._updated) + ["piled"] * self._is_carried)
            self._updated, self._is_carried = changed, True
        self._is_carried = self._is_carried and any(p.grad is not None and p.grad.any() for p in self._updated)
        self._step, self.prints = step, prints
