"""Looking on during training: a little at every step, and closely at ever wider intervals."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from autograd import Look, Observer, Tensor
from nn.diagnosis.loops import Watched
from nn.diagnosis.structure import Structure
from nn.layers.basic import Dropout
from nn.layers.module import Module
from nn.layers.normalisation import BatchNorm
from nn.training import losses
from nn.training.data import Loss
from nn.watching.clearing import Clearing
from nn.watching.fits import Fit
from nn.watching.frames import Frame, size
from nn.watching.guesses import loss_of_constant, mean_target

MOST_FRAMES = 160
LARGE = 20_000  # weights. A close look at so many costs a few steps, so it waits for many
LOSSES: dict[object, Loss] = {
    losses.mse_op: losses.mse_loss,
    losses.bce_op: losses.binary_cross_entropy,
    losses.bce_with_logits_op: losses.binary_cross_entropy_with_logits,
    losses.cross_entropy_op: losses.cross_entropy,
}


class Recorder(Observer):
    def __init__(self, history: Watched, model: Module, fit: Fit | None) -> None:
        self.history, self.model, self.fit = history, model, fit
        with_modes = [
            x for _, x in model.named_modules() if isinstance(x, BatchNorm) or (isinstance(x, Dropout) and x.p)
        ]
        super().__init__(with_modes)
        self.is_large = sum(p.size for p in self.parameters) > LARGE
        self.frames: list[Frame] = []
        self.due, self.growth = 0, 0.06  # the next close look, and how much of the run so far lies between two
        self.seen: Structure | None = None  # at the last one that had a loss, and ran the model
        self.against_guess: deque[tuple[int, float, float]] = deque(maxlen=16)  # a step, its loss, and a constant's
        self._means: deque[list[np.ndarray]] = deque(maxlen=16)
        self._start = {name: p.detach() for name, p in self.named.items()}
        self._pending: tuple[dict, dict] | None = None  # the last look's weights and gradients, until they are updated
        self._clearing = Clearing(history.updates)
        self.last: Frame | None = None  # after the last step

    def wants_a_look(self) -> bool:
        return self.passes >= self.due

    def before_step(self) -> None:
        if self._pending and (self.passes <= self.frames[-1].step + 1 or self._fingerprints() != self._clearing.prints):
            self._measure_update()

    @np.errstate(all="ignore")
    def _measure_update(self) -> None:
        assert self._pending
        weights, gradients = self._pending
        now = {name: self.peek(p) for name, p in self.named.items() if name in weights}
        changes = {name: x - weights[name] for name, x in now.items() if x.shape == weights[name].shape}
        sizes = {name: size(change) for name, change in changes.items()}
        if any(sizes.values()):
            self.frames[-1].updates = {name: x / (size(weights[name]) or math.inf) for name, x in sizes.items()}
            if slope := np.nan_to_num(
                sum(np.vdot(g, changes[name]).real for name, g in gradients.items() if name in changes)
            ):
                self.history.updates["uphill" if slope > 0 else "downhill"] += 1
            self.history.has_moved, self._pending = True, None

    def list_parameters(self) -> list[Tensor]:
        """Afresh, since a loop may replace a Parameter where others would update it."""
        self.named = dict(self.model.named_parameters())
        return [*self.named.values()]

    def after_pass(self, look: Look | None, is_compiled: bool) -> None:
        if self.loss is not None:
            self.history.note(self.loss)
        self.history.count += 1
        if not is_compiled and (look or self._clearing.is_due(self.passes)):
            self._clearing.follow(self.passes, self.parameters, self._fingerprints())
        if look:
            self._look_closely(look, math.nan if self.loss is None else self.loss)

    def _fingerprints(self) -> list[bytes]:
        """A few numbers of each parameter, which tell cheaply whether it has changed."""
        return [x.flat[:: x.size // 32 | 1].tobytes() for x in map(self.peek, self.parameters)]

    @np.errstate(all="ignore")
    def _look_closely(self, look: Look, loss: float) -> None:
        step, seen = self.passes, Structure(self.model, look.graph)
        if not self.frames:
            self.history.first_loss, self.history.lines = loss, look.lines
            ours = [g for x, g in look.gradients.items() if x.op in LOSSES]
            self.history.is_negated = bool(ours) and all(np.all(g < 0) for g in ours)
        if len(self.frames) == MOST_FRAMES:
            self.frames, self.growth = self.frames[::2], 2 * self.growth
        self.frames.append(Frame(step, loss, seen, look.gradients, self.fit))
        self.history.reached |= seen.reached()
        if self.loss is not None and (seen.layers or not (self.seen and self.seen.layers)):  # not a mere penalty
            self.seen = seen
            self._compare_with_guess(seen, loss)
        weights = {name: np.array(self.peek(p)) for name, p in self.named.items() if p.requires_grad}
        gradients = {
            name: look.gradients[x] for x, name in seen.weight_names.items() if x in look.gradients and name in weights
        }
        self._pending = weights, {name: np.array(g) for name, g in gradients.items()}
        wait = min(8 * step, 512) if self.compiled else min(3 * step, 100)  # a compiled step is far quicker
        self.due = step + max(int(self.growth * step), wait * (self.is_large and step > 1), 1)

    def _compare_with_guess(self, seen: Structure, loss: float) -> None:
        """The guess is the best of a few constants, each averaged over the recent close looks."""
        guess = math.nan
        if seen.model_steps and type(output := (last := seen.model_steps[-1]).out) is np.ndarray and output.size > 1:
            self._means.append([output.mean(0), mean_target(seen.graph, last)])
            outputs, targets = np.mean([x for x in self._means if x[0].shape == output.shape[1:]], axis=0)
            as_logits = [np.log(targets + 1e-9)] if 0 <= targets.min() <= targets.max() < 1 else []
            guess = np.fmin.reduce([loss_of_constant(seen.graph, last, x) for x in (outputs, targets, *as_logits)])
        self.against_guess.append((self.passes, loss, guess))

    def catch_up(self) -> None:
        """Take in what has happened since the last backward pass."""
        if self.is_open:
            self.parameters = self.list_parameters()
            if self._pending:
                self._measure_update()
            starts = ((p, self._start[name]) for name, p in self.named.items() if name in self._start)
            self.history.has_moved |= any(self.peek(p).tobytes() != self.peek(old).tobytes() for p, old in starts)
            self.history.evaluations = [line for (line, _), was_trained_on in self.calls.items() if not was_trained_on]
            self.last = self.frames[-1].at_the_end(self.passes, self.model, self.fit) if self.frames else None

    def __exit__(self, *error: object) -> None:
        try:
            self.catch_up()
        finally:
            super().__exit__(*error)
