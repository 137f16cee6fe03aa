"""What one pass shows to be wrong with a network."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd import Graph, Operation
from nn.diagnosis.inspection import Inspection
from nn.diagnosis.structure import Layer, by_unit, is_product
from nn.layers.activations import Array, relu_op, sigmoid_op
from nn.layers.basic import Dropout
from nn.layers.normalisation import BatchNorm, LayerNorm


@dataclass(frozen=True)
class Finding:
    """A fault: its code, the layer (None if it is no single layer's), what was measured, and what to do."""

    code: str
    layer: str | None
    evidence: str
    cure: str

    def __str__(self) -> str:
        place = f" at layer {self.layer}" if self.layer else ""
        return f"{self.code}{place}\n{self.evidence}\nCure: {self.cure}"


def broadcast_target(graph: Graph, output: Array, y: np.ndarray) -> Iterator[Finding]:
    """The losses of `nn` refuse this themselves, but a hand-written one does not."""
    if not (last := graph.find(output)):
        return
    shape = output.shape
    for step in graph.operations[last.number + 1 :]:
        # With two parents, predictions meet each other, as in a ranking loss.
        shapes = {np.shape(arg) for arg in step.args} if step.op.elementwise and len(step.parents) == 1 else ()
        if shapes == {shape, y.shape} and step.out.size > y.size == output.size:
            yield Finding(
                "broadcast-target",
                None,
                f"Predictions of shape {shape} meet targets of shape {y.shape}, so the loss compares every "
                "prediction with every target. The best it can learn is their mean.",
                f"Give the targets the predictions' shape, with np.asarray(y).reshape{(-1, *shape[1:])}.",
            )


def symmetric_weights(seen: Inspection) -> Iterator[Finding]:
    for layer in seen.layers:
        step = layer.step
        if layer not in seen.hidden or not is_product(step):
            continue
        _, weight_axis, axis = layer.axes()
        weights = by_unit(layer.weights, weight_axis)
        # Equal units that get different gradients part at the next step, as those of a zeroed residual branch do.
        gradient = by_unit(layer.gradient, axis)
        is_dead = step.out.any() and step.out.max() <= 0
        is_bypassed = any(layer in later.sources and len(later.sources) > 1 for later in seen.layers)
        if not gradient.any() and (is_dead or is_bypassed):  # the first is another fault; the second mends itself
            continue
        twins = _twins(weights, by_unit(step.out, axis), gradient) if len(weights) == len(gradient) else 0
        if twins > len(weights) / 2:
            yield Finding(
                "symmetric-weights",
                layer.name,
                f"{twins} of {len(weights)} units have the same weights and the same gradient as another"
                f"{'' if weights.any() else ' (the weights are all zero)'}, so training can never tell them apart.",
                "Start from random weights, as nn.Linear does, not from zeros or a constant.",
            )


def _twins(*tables: np.ndarray) -> int:
    """How many rows equal another, up to rounding, in every table."""
    order = np.argsort(sum(table @ np.sin(np.arange(1, table.shape[1] + 1)) for table in tables))
    same_as_next = np.ones(len(order) - 1, bool)
    for table in tables:
        rows = table[order]
        same_as_next &= np.abs(np.diff(rows, axis=0)).max(1) <= 1e-4 * np.abs(rows[1:]).max(1)
    return int(np.sum(np.r_[same_as_next, False] | np.r_[False, same_as_next]))


def unscaled_inputs(seen: Inspection) -> Iterator[Finding]:
    """Reads what the first weights are given, so a model may do its own scaling."""
    for layer in seen.layers:
        if layer.sources or not is_product(layer.step):
            continue
        features = by_unit(layer.inputs, layer.axes()[0]).astype(float)
        sizes, spreads = np.sqrt(np.mean(features**2, axis=1)), features.std(axis=1)
        # One-hot columns and border pixels hardly vary, and do no harm.
        dense = np.flatnonzero(np.subtract(*np.percentile(features, [75, 25], axis=1)))
        if sizes.max() > 20 or (sizes.max() > 10 and not seen.has_learned and any(saturated_units(seen))):
            evidence = f"Input feature {sizes.argmax()} has a typical size of {sizes.max():.4g}"
        elif seen.has_learned or seen.is_part_frozen or not dense.size:  # a frozen layer's outputs may vary so
            continue
        elif np.abs(features).max() < 0.01:
            evidence = f"No input is larger than {np.abs(features).max():.2g}"
        elif spreads[least := dense[spreads[dense].argmin()]] < spreads.max() / 500:
            evidence = f"Input feature {least} varies by {spreads[least]:.2g} and another by {spreads.max():.2g}"
        else:
            continue
        yield Finding(
            "unscaled-inputs",
            layer.name,
            f"{evidence}, where the weights and the learning rate expect about 1.",
            "Standardise each feature: subtract its mean and divide by its standard deviation. Divide pixels by 255.",
        )


def no_nonlinearity(seen: Inspection) -> Iterator[Finding]:
    """A linear stretch inside a nonlinear network is a design, such as a bottleneck, and is left alone."""
    bent: set[Operation] = set()
    for step in seen.model_steps:
        if any(parent in bent for parent in step.parents.values()) or not _is_linear(step, seen):
            bent.add(step)
    products = [layer for layer in seen.layers if is_product(layer.step)]
    stacked = [layer for layer in products if not layer.sources.isdisjoint(products)]
    if stacked and bent.isdisjoint(layer.step for layer in seen.layers):
        yield Finding(
            "no-nonlinearity",
            stacked[0].name,
            f"No activation comes between the {len(products)} layers, so together they equal one linear layer.",
            "Put an activation, such as nn.Tanh() or nn.ReLU(), between each layer and the next.",
        )


def _is_linear(step: Operation, seen: Inspection) -> bool:
    op, varying = step.op, [i for i, parent in step.parents.items() if seen.feeding.get(parent)]
    if not varying or isinstance(seen.module(step), BatchNorm | Dropout):  # both are linear at test time
        return True
    if is_product(step):
        return len(varying) == 1
    if op.like is np.multiply or (op.like is np.divide and varying == [0]):
        # A factor for every element may have come from the values, as in z * (z > 0).
        return len(varying) == 1 and np.size(step.args[1 - varying[0]]) < step.out.size
    return op.like in (np.add, np.subtract, np.negative, np.astype, np.copy, operator.getitem) or (
        op.moves and not op.selects
    )


def dead_units(seen: Inspection) -> Iterator[Finding]:
    for step, firing in seen.units((step, step.out > 0) for step in seen.model_steps if _is_relu(step)):
        fires = firing.any(axis=1)
        dead, count = np.count_nonzero(~fires), fires.size
        rows = firing.shape[1] if seen.output is None else len(seen.y)
        # Healthy layers have dead units, and by chance a narrow one may have a large share of them.
        if dead == count or dead / count > max(0.75, 0.5 + count**-0.5):
            yield Finding(
                "dead-units",
                seen.place(step),
                f"{dead} of {count} ReLUs give 0 for each of {rows} rows, so they pass no gradient back.",
                "Start again with nn.LeakyReLU, a lower learning rate, or biases of zero.",
            )


def _is_relu(step: Operation) -> bool:
    """However it is spelled: nn.relu(z), np.maximum(z, 0), np.where(z > 0, z, 0), z * (z > 0), z.clip(0)."""
    if step.op.like not in (relu_op.like, np.maximum, np.where, np.multiply, np.clip) or len(step.parents) > 1:
        return False
    z = step.args[min(step.parents)]
    return bool(np.any(z < 0)) and np.array_equal(step.out != 0, z > 0)


def saturated_units(seen: Inspection) -> Iterator[Finding]:
    for step, slope in seen.units(_slopes(seen)):
        flat = np.sum(slope < 0.05) / np.sum(slope < 1)  # a row of zeros says nothing about the weights
        if not seen.hidden.isdisjoint(seen.feeding[step]) and flat > 0.65:
            yield _saturation(seen.place(step), f"{np.mean(slope < 0.05):.0%} of the activations are")


def saturated_outputs(seen: Inspection) -> Iterator[Finding]:
    """An output may well be sure, as long as it is right."""
    for step, slope in _slopes(seen) if seen.output is not None else ():
        if seen.hidden.isdisjoint(seen.feeding[step]) and step.out.size == seen.y.size:
            stuck = np.mean((slope < 0.005) & (np.abs(step.out - seen.y.reshape(slope.shape)) > 0.5))
            if stuck > 0.2:
                yield _saturation(seen.place(step), f"{stuck:.0%} of the outputs are wrong and")


def _saturation(place: str, which: str) -> Finding:
    return Finding(
        "saturated-units",
        place,
        f"{which} on a flat end of the curve, where the slope is under 5% of its peak.",
        "Start from smaller weights, as nn.Linear does, with standardised inputs. "
        "If training made the weights large, lower the learning rate or standardise the targets.",
    )


def _slopes(seen: Inspection) -> Iterator[tuple[Operation, np.ndarray]]:
    """Each tanh and sigmoid, with its slopes as shares of its steepest."""
    for step in seen.model_steps:
        if step.op.like is np.tanh:
            yield step, 1 - step.out**2
        elif step.op is sigmoid_op or (_made_by(step, np.divide, np.add, np.exp) and np.all(step.args[0] == 1)):
            yield step, 4 * step.out * (1 - step.out)


def _made_by(step: Operation, last: np.ufunc, *earlier: np.ufunc) -> bool:
    if step.op.like is not last:
        return False
    return not earlier or any(_made_by(parent, *earlier) for parent in step.parents.values())


def _norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(float).ravel()))


def _gains(seen: Inspection) -> dict[Layer, float]:
    """The size of each hidden layer's gradient over that of the last layer's."""
    last = max((_norm(layer.gradient) for layer in seen.layers if layer not in seen.hidden), default=0)
    return {layer: _norm(layer.gradient) / last for layer in seen.layers if layer in seen.hidden and last}


def exploding_gradients(seen: Inspection) -> Iterator[Finding]:
    cure = "Start from smaller weights, as nn.Linear does, and clip the gradients with nn.clip_grad_norm."
    broken = [layer for layer in seen.layers if not np.isfinite(layer.step.out).all()]
    broken += [layer for layer in reversed(seen.layers) if not np.isfinite(layer.gradient).all()]
    if broken or not math.isfinite(seen.loss):
        yield Finding(
            "exploding-gradients",
            broken[0].name if broken else None,
            f"The pass runs into NaN or inf, and the loss is {seen.loss:.4g}.",
            f"Run it under `with autograd.debug():` to see which op is first. If that is an overflow: {cure}",
        )
        return
    limit = 10.0 if seen.loss > 1000 * abs(seen.guess) else 100.0  # the signal has blown up on its way forward too
    if any(isinstance(seen.module(step), BatchNorm | LayerNorm) for step in seen.model_steps):
        limit = 1e5  # a norm scales up the gradient of any row or channel that hardly varies, with no harm done
    if (gains := _gains(seen)) and (gain := max(gains.values())) > limit:
        evidence = f"A gradient grows {gain:.3g} times on its way here from the last layer, so any step overshoots."
        yield Finding("exploding-gradients", max(gains, key=gains.__getitem__).name, evidence, cure)


def vanishing_gradients(seen: Inspection) -> Iterator[Finding]:
    """Exactly zero is another matter: dead units, or a last layer of zeros that the first step will move."""
    gains = {layer: gain for layer, gain in _gains(seen).items() if not layer.sources}
    if gains and 0 < (gain := max(gains.values())) < 1e-3:
        yield Finding(
            "vanishing-gradients",
            max(gains, key=gains.__getitem__).name,
            f"A gradient shrinks to {gain:.1e} of its size between the last layer and this one, which hardly moves.",
            "Use ReLU with He's initialisation, as nn.MLP(sizes, 'relu') does, or fewer layers, or skip connections.",
        )
