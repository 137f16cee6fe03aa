"""`diagnose`: say in plain words why a network won't learn."""

import textwrap
from collections.abc import Iterator

import numpy as np

from nn.diagnosis import curves, symptoms
from nn.diagnosis.inspection import Inspection
from nn.diagnosis.symptoms import Finding
from nn.layers.module import Module
from nn.training.data import Loss, Table
from nn.training.history import History


class Diagnosis(list[Finding]):
    """The findings, root cause first. It is empty if all is well, and prints as a report."""

    def __repr__(self) -> str:
        report = []
        for number, finding in enumerate(self, 1):
            heading, *paragraphs = str(finding).splitlines()
            report.append(f"{number}. {heading}")
            report += [textwrap.fill(text, 100, initial_indent="   ", subsequent_indent="   ") for text in paragraphs]
        return "\n".join(report) or "No problems found."


def diagnose(model: Module, X: Table, y: Table, *, loss: Loss, history: History | None = None) -> Diagnosis:
    """Look for the usual causes of failed training, in one pass over a sample of the rows and in `history`.

    The model runs in the mode that it is in, and nothing in it changes.
    """
    if not isinstance(model, Module):
        raise TypeError(f"diagnose needs an nn.Module, not {model!r}. Hold the weights in one, and define forward.")
    if not callable(loss):
        raise TypeError(f"loss must be the function that you train with, such as nn.mse_loss, not {loss!r}.")
    if not isinstance(history, History | None):
        raise TypeError("history must be what nn.fit returned or, from your own loop, nn.History(losses, val_losses).")
    history = history or History()
    first: dict[str, Finding] = {}
    with np.errstate(all="ignore"):
        seen = Inspection(model, X, y, loss)
        for finding in _findings(seen, history):
            first.setdefault(finding.code, finding)  # later layers mostly suffer from the first
        return Diagnosis(first.values() or curves.rate_too_low(history, seen))  # any other fault explains a crawl


def _findings(seen: Inspection, history: History) -> Iterator[Finding]:
    """Causes come before their effects: large inputs make a rate too high, and that kills or saturates units."""
    yield from symptoms.broadcast_target(seen.graph, seen.output, seen.y)
    yield from symptoms.symmetric_weights(seen)
    yield from symptoms.unscaled_inputs(seen)
    yield from curves.rate_too_high(history, seen)
    yield from symptoms.no_nonlinearity(seen)
    if not seen.has_learned:
        yield from symptoms.dead_units(seen)
        yield from symptoms.saturated_units(seen)
        yield from symptoms.exploding_gradients(seen)
        yield from symptoms.saturated_outputs(seen)
        yield from symptoms.vanishing_gradients(seen)
    yield from curves.overfitting(history, seen)
