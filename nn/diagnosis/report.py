"""`diagnose`: say in plain words why a network won't learn."""

import textwrap
from collections.abc import Iterator

import numpy as np

from nn.diagnosis import curves, loops, symptoms, wiring
from nn.diagnosis.inspection import Inspection, inspect
from nn.diagnosis.loops import Watched
from nn.diagnosis.symptoms import Finding
from nn.layers.module import Module
from nn.training.data import Loss, Table
from nn.training.history import History


class Diagnosis(list[Finding]):
    """The findings, root cause first. It is empty if all is well, and prints as a report."""

    verdict = "No problems found."  # if it is empty

    def __repr__(self) -> str:
        report = []
        for number, finding in enumerate(self, 1):
            heading, *paragraphs = str(finding).splitlines()
            report.append(f"{number}. {heading}")
            report += [textwrap.fill(text, 100, initial_indent="   ", subsequent_indent="   ") for text in paragraphs]
        return "\n".join(report) or self.verdict


def diagnose(model: Module, X: Table, y: Table, *, loss: Loss, history: History | None = None) -> Diagnosis:
    """Look for the usual causes of failed training, in one pass over a sample of the rows and in `history`.

    The model runs in the mode that it is in, and nothing in it changes.
    """
    if not isinstance(model, Module):
        raise TypeError(f"diagnose needs an nn.Module, not {model!r}. Hold the weights in one, and define forward.")
    if not callable(loss):
        raise TypeError(f"loss must be the function that you train with, such as nn.mse_loss, not {loss!r}.")
    if not isinstance(history, History | None):
        raise TypeError("history must be what nn.fit returned, the run of nn.watch, or nn.History(losses, val_losses).")
    with np.errstate(all="ignore"):
        return judge(inspect(model, X, y, loss), History() if history is None else history)


def judge(seen: Inspection, history: History) -> Diagnosis:
    first: dict[str, Finding] = {}
    losses = curves.Curves(history)
    for finding in _findings(seen, history, losses):
        first.setdefault(finding.code, finding)  # later layers mostly suffer from the first
    # Any other fault explains a crawl, or a run that learns nothing.
    found = [*first.values()] or [*curves.rate_too_low(losses, seen)] or [*curves.not_learning(losses, seen)]
    return Diagnosis(found + ([*loops.dropout_in_evaluation(history)] if isinstance(history, Watched) else []))


def _findings(seen: Inspection, history: History, losses: curves.Curves) -> Iterator[Finding]:
    """Causes come before their effects: large inputs make a rate too high, and that kills or saturates units."""
    yield from wiring.unregistered_parameter(seen)
    yield from wiring.no_gradient(seen, history.reached if isinstance(history, Watched) else set())
    slips, first_loss = [], np.nan if history.loss or history.stopped else seen.loss
    if isinstance(history, Watched):
        slips = [*loops.never_updated(history), *loops.climbing(history, seen), *loops.gradients_not_reset(history)]
        first_loss = history.first_loss
    yield from slips
    yield from symptoms.broadcast_target(seen.graph, seen.output, seen.y)
    yield from wiring.rows_mixed(seen)
    yield from wiring.double_softmax(seen)
    yield from symptoms.symmetric_weights(seen)
    yield from (too_large := [*symptoms.unscaled_inputs(seen)])
    if not slips:  # with those, no rate would do
        yield from curves.rate_too_high(losses, seen)
    yield from symptoms.no_nonlinearity(seen)
    if not seen.has_learned and not (slips and slips[0].code != "never-updated"):  # those wreck the weights
        yield from symptoms.dead_units(seen)
        yield from symptoms.saturated_units(seen)
        yield from (exploding := [*symptoms.exploding_gradients(seen)])
        yield from symptoms.saturated_outputs(seen)
        yield from symptoms.vanishing_gradients(seen)
        if not (too_large or exploding):
            yield from wiring.overconfident_start(seen, first_loss)
    yield from curves.overfitting(losses, seen)
