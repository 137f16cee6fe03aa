"""`watch`, and the `Run` that it gives."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import Self

import numpy as np

from nn.diagnosis import loops
from nn.diagnosis.inspection import Inspection, inspect
from nn.diagnosis.report import Diagnosis, judge
from nn.layers.module import Module
from nn.training.data import Table
from nn.watching.fits import Fit
from nn.watching.page import as_page
from nn.watching.recorder import LOSSES, Recorder


class Run(loops.Watched):
    """What `watch` saw. It is a `History` with a loss for each step, so `diagnose` takes it."""

    def __init__(self, model: Module, X: Table, y: Table) -> None:
        super().__init__()
        self._recorder = Recorder(self, model, None if X is None else Fit(model, X, y))

    def __enter__(self) -> Self:
        if self._recorder.is_open:
            raise RuntimeError("This run is already watching. Call nn.watch again for a second one.")
        self._recorder.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._recorder.__exit__(*error)

    @property
    @np.errstate(all="ignore")
    def findings(self) -> Diagnosis:
        """What the run shows. With `X`, `y` and one of nn's plain losses, that is all that `diagnose` would find."""
        recorder, fit = self._recorder, self._recorder.fit
        recorder.catch_up()
        if not (kept := recorder.seen):
            found = Diagnosis(loops.never_updated(self))
            found.verdict = "No backward pass from a loss was seen, so this run has not been checked."
            return found
        last, seen = kept.graph.operations[-1], None
        if fit and last.op in LOSSES and [last.parents.get(0)] == kept.model_steps[-1:]:
            with contextlib.suppress(ValueError):  # `y` may not be in the form that the loss takes
                seen = inspect(recorder.model, fit.rows, fit.y, LOSSES[last.op])
        seen = seen or Inspection(recorder.model, kept.graph, *self._against_a_guess(), kept.weight_names)
        if fit:
            seen.X, seen.y = fit.rows, fit.y
        return judge(seen, self)

    def _against_a_guess(self) -> tuple[float, float]:
        """The loss at the end, and a constant's. One batch is too noisy, so both come from the late close looks."""
        start = 0.6 * self._recorder.against_guess[-1][0]
        _, loss, guess = np.mean([x for x in self._recorder.against_guess if x[0] >= start], axis=0)
        late = [x for step, x in zip(self.steps, self.loss, strict=True) if step >= start] or [loss]
        progress = np.mean(late[-math.ceil(len(late) / 3) :]) / np.mean(late)
        return float(loss * progress if 0 < progress < 1 else loss), float(guess)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page, as one file that works offline, creating its folder."""
        if Path(path).suffix.lower() != ".html":
            raise ValueError(
                f"A run is saved as a page, so end {Path(path).name!r} with .html. For a plot, use .plot()."
            )
        return as_page(self.findings, self._recorder).save(path)

    def _repr_html_(self) -> str:
        return as_page(self.findings, self._recorder)._repr_html_()

    def __repr__(self) -> str:
        return f"Run({'; '.join(filter(None, [f'{self.count:,} steps', self.latest()]))})"


def watch(model: Module, X: Table = None, y: Table = None) -> Run:
    """Record the training that goes on inside a `with` block, and change none of its numbers.

    Give `X` and `y` to have the fit drawn, for a model with one or two inputs.

    >>> import nn
    >>> model = nn.Linear(1, 1, rng=0)
    >>> with watch(model) as run:
    ...     nn.mse_loss(model([[1.0]]), [[2.0]]).backward()
    >>> run.findings[0].code
    'never-updated'
    """
    if not isinstance(model, Module):
        raise TypeError(f"watch needs an nn.Module, not a {type(model).__name__}. Hold the weights in one.")
    if (X is None) != (y is None):
        raise TypeError("watch takes both the inputs and their targets, or neither: watch(model, X, y).")
    return Run(model, X, y)
