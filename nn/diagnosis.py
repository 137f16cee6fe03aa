"""`diagnose`: say in plain words why a network won't learn."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from nn import curves, symptoms
from nn.data import Loss, as_rows
from nn.history import History
from nn.inspection import Inspection
from nn.module import Module
from nn.symptoms import Finding


class Diagnosis(list[Finding]):
    """The findings, root cause first. It is empty if all is well, and prints as a report."""

    def __repr__(self) -> str:
        report = []
        for number, finding in enumerate(self, 1):
            heading, *paragraphs = str(finding).splitlines()
            report.append(f"{number}. {heading}")
            report += [textwrap.fill(text, 100, initial_indent="   ", subsequent_indent="   ") for text in paragraphs]
        return "\n".join(report) or "No problems found."


def diagnose(model: Module, X: Any, y: Any, *, loss: Loss, history: History | None = None) -> Diagnosis:
    """Look for the usual causes of failed training, in one pass over a sample of the rows and in `history`.

    The model runs in the mode that it is in, and nothing in it changes.
    """
    if not isinstance(model, Module):
        raise TypeError(f"diagnose needs an nn.Module, not {model!r}. Hold the weights in one, and define forward.")
    if not callable(loss):
        raise TypeError(f"loss must be the function that you train with, such as nn.mse_loss, not {loss!r}.")
    if not isinstance(history, History | None):
        raise TypeError("history must be what nn.fit returned or, from your own loop, nn.History(losses, val_losses).")
    X, y = as_rows(model, X, y)
    rows = _sample(X)
    with np.errstate(all="ignore"):
        seen = Inspection(model, X[rows], y[rows], loss)
        findings = Diagnosis(first for check in _checks(seen, history or History()) for first in _first(check))
        if history and not findings:  # any other fault would explain a crawl
            findings += curves.rate_too_low(history, seen)
    return findings


def _sample(X: np.ndarray) -> np.ndarray:
    """The same rows each time, and few enough to keep the graph small."""
    count = min(len(X), int(np.clip(200_000 // X[0].size, 64, 1024)))
    return np.sort(np.random.default_rng(0).choice(len(X), count, replace=False))


def _first(findings: Iterator[Finding]) -> Iterator[Finding]:
    return itertools.islice(findings, 1)


def _checks(seen: Inspection, history: History) -> Iterator[Iterator[Finding]]:
    """Causes come before their effects: large inputs make a rate too high, and that kills or saturates units."""
    dead = [] if seen.has_learned else list(symptoms.dead_units(seen))
    yield symptoms.broadcast_target(seen)
    if not dead:  # dead units are all alike
        yield symptoms.symmetric_weights(seen)
    yield symptoms.unscaled_inputs(seen)
    yield curves.rate_too_high(history, seen)
    yield symptoms.no_nonlinearity(seen)
    yield iter(dead)
    if not seen.has_learned:
        yield symptoms.saturated_units(seen)
        yield symptoms.exploding_gradients(seen)
        yield symptoms.vanishing_gradients(seen)
    yield curves.overfitting(history, seen)
