"""What one pass shows to be wrong with a network. Each check yields its findings, earliest layer first."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nn.inspection import PRODUCTS, Inspection, Layer, Node, by_unit
from nn.normalisation import BatchNorm


@dataclass(frozen=True)
class Finding:
    """A fault: its code, the layer (None if it is no single layer's), what was measured, and what to do."""

    code: str
    layer: str | None
    evidence: str
    cure: str

    def __str__(self) -> str:
        place = f" at {self.layer}" if self.layer else ""
        return f"{self.code}{place}\n{self.evidence}\nCure: {self.cure}"


def broadcast_target(seen: Inspection) -> Iterator[Finding]:
    """The losses of `nn` refuse this themselves, but a hand-written one does not."""
    shape, y = getattr(seen.output, "shape", None), seen.y
    for node in set(seen.nodes).difference(seen.model_nodes):
        shapes = {np.shape(arg) for arg in node.args} if node.op.elementwise else ()
        if shapes == {shape, y.shape} and node.out.size > y.size == seen.output.size:
            yield Finding(
                "broadcast-target",
                None,
                f"Predictions of shape {shape} meet targets of shape {y.shape}, so the loss compares every "
                "prediction with every target. The best it can learn is their mean.",
                f"Give the targets the predictions' shape, with y.reshape{(-1, *seen.output.shape[1:])}.",
            )


def symmetric_weights(seen: Inspection) -> Iterator[Finding]:
    for layer in seen.layers:
        node = layer.node
        if layer not in seen.hidden or node.op.name not in PRODUCTS - {"einsum"}:
            continue
        weights = by_unit(node.args[layer.position], 0 if node.op.name == "conv2d" else layer.axis)
        # Equal units that get different gradients part at the next step, as those of a zeroed residual branch do.
        gradient = by_unit(layer.gradient, layer.axis)
        twins = _twins(weights, by_unit(node.out, layer.axis), gradient) if len(weights) == len(gradient) else 0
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
    return np.count_nonzero(np.r_[same_as_next, False] | np.r_[False, same_as_next])


def unscaled_inputs(seen: Inspection) -> Iterator[Finding]:
    """Reads what the first weights are given, so a model may do its own scaling."""
    for layer in seen.layers:
        if layer.sources or layer.node.op.name not in PRODUCTS - {"einsum"}:
            continue
        features = by_unit(layer.node.args[1 - layer.position], layer.axis).astype(float)
        sizes, spreads = np.sqrt(np.mean(features**2, axis=1)), features.std(axis=1)
        # One-hot columns and border pixels hardly vary, and do no harm.
        dense = np.flatnonzero(np.subtract(*np.percentile(features, [75, 25], axis=1)))
        if sizes.max() > 20:
            evidence = f"Input feature {sizes.argmax()} has a typical size of {sizes.max():.4g}"
        elif seen.has_learned or not dense.size:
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
    bent: set[Node] = set()
    for node in seen.model_nodes:
        if any(parent in bent for _, parent in node.parents) or not _is_linear(node, seen):
            bent.add(node)
    products = [layer for layer in seen.layers if layer.node.op.name in PRODUCTS]
    stacked = [layer for layer in products if not layer.sources.isdisjoint(products)]
    if stacked and bent.isdisjoint(layer.node for layer in seen.layers):
        yield Finding(
            "no-nonlinearity",
            stacked[0].name,
            f"No activation comes between the {len(products)} layers, so together they equal one linear layer.",
            "Put an activation, such as nn.Tanh() or nn.ReLU(), between each layer and the next.",
        )


def _is_linear(node: Node, seen: Inspection) -> bool:
    op, varying = node.op, [i for i, parent in node.parents if seen.feeding.get(parent)]
    if not varying or isinstance(node.scope[0](), BatchNorm):  # which is a scale and a shift, once trained
        return True
    if op.name in PRODUCTS or op.name in ("multiply", "divide"):
        is_gate = node.scope[0]().parameters() and any(np.asarray(arg).dtype == bool for arg in node.args)
        return len(varying) == 1 and not is_gate and (op.name, varying) != ("divide", [1])
    return op.name in ("add", "subtract", "negative", "astype", "copy", "gather") or (op.moves and not op.selects)


def dead_units(seen: Inspection) -> Iterator[Finding]:
    for node in seen.model_nodes:
        if not _is_relu(node):
            continue
        fires = seen.units(node).any(axis=1)
        dead, count = np.count_nonzero(~fires), len(fires)
        # Healthy layers have dead units, and by chance a narrow one may have a large share of them.
        if dead == count or dead / count > max(0.75, 0.5 + count**-0.5):
            yield Finding(
                "dead-units",
                seen.place(node),
                f"{dead} of {count} ReLUs give 0 for each of {len(seen.y)} rows, so they pass no gradient back.",
                "Start again with nn.LeakyReLU, a lower learning rate, or biases of zero.",
            )


def _is_relu(node: Node) -> bool:
    """However it is spelled: nn.relu(z), np.maximum(z, 0), np.where(z > 0, z, 0), z * (z > 0), z.clip(0)."""
    if node.op.name not in ("relu", "maximum", "where", "multiply", "clip") or len(node.parents) > 1:
        return False
    z = node.args[node.parents[0][0]]
    return bool(np.any(z < 0)) and np.array_equal(node.out != 0, z > 0)


def saturated_units(seen: Inspection) -> Iterator[Finding]:
    for node in seen.model_nodes:
        if (height := _height(node)) is None:
            continue
        flat = 4 * height * (1 - height) < 0.05  # the slope, as a share of the steepest
        if not seen.hidden.isdisjoint(seen.feeding[node]):
            share, limit, what = flat.mean(), 0.5, "activations are"
        elif node.out.shape == seen.y.shape:  # an output may well be sure, if it is right
            share, limit, what = np.mean(flat & (np.abs(node.out - seen.y) > 0.5)), 0.2, "outputs are wrong and"
        else:
            continue
        if share > limit:
            yield Finding(
                "saturated-units",
                seen.place(node),
                f"{share:.0%} of the {what} on a flat end of the curve, where the slope is under 5% of its peak.",
                "Start from smaller weights, as nn.Linear does, with standardised inputs. "
                "If training made the weights large, lower the learning rate.",
            )


def _height(node: Node) -> np.ndarray | None:
    """How far up its S-curve each output of a tanh or a sigmoid is, from 0 to 1."""
    if node.op.name == "tanh":
        return (node.out + 1) / 2
    names, step = [], node
    while step.op and len(names) < 3:
        names.append(step.op.name)
        step = step.parents[0][1] if step.parents else step
    spelled_out = names == ["divide", "add", "exp"] and np.all(node.args[0] == 1)
    return node.out if names[0] == "sigmoid" or spelled_out else None


def _norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(float).ravel()))


def _gains(seen: Inspection) -> dict[Layer, float]:
    """Each hidden layer's gradient over the output's. The ratio stays put as the loss shrinks."""
    last = max((_norm(layer.gradient) for layer in seen.layers if layer not in seen.hidden), default=0)
    return {layer: _norm(layer.gradient) / last for layer in seen.layers if layer in seen.hidden and last}


def exploding_gradients(seen: Inspection) -> Iterator[Finding]:
    cure = "Start from smaller weights, as nn.Linear does, and clip the gradients with nn.clip_grad_norm."
    broken = [layer for layer in seen.layers if not np.isfinite(layer.node.out).all()]
    broken += [layer for layer in reversed(seen.layers) if not np.isfinite(layer.gradient).all()]
    if broken or not math.isfinite(seen.loss):
        yield Finding(
            "exploding-gradients",
            broken[0].name if broken else None,
            f"The pass runs into NaN or inf, and the loss is {seen.loss:.4g}.",
            f"Run it under `with autograd.debug():` to see which op is first. If that is an overflow: {cure}",
        )
    elif (gains := _gains(seen)) and (gain := max(gains.values())) > 100:
        evidence = f"The gradient here is {gain:.3g} times that at the last layer, so no learning rate suits both."
        yield Finding("exploding-gradients", max(gains, key=gains.__getitem__).name, evidence, cure)


def vanishing_gradients(seen: Inspection) -> Iterator[Finding]:
    """Exactly zero is another matter: dead units, or a last layer of zeros that the first step will move."""
    gains = {layer: gain for layer, gain in _gains(seen).items() if not layer.sources}
    if gains and 0 < (gain := max(gains.values())) < 1e-3:
        yield Finding(
            "vanishing-gradients",
            max(gains, key=gains.__getitem__).name,
            f"The gradient here is {gain:.1e} of that at the last layer, so the early layers hardly move.",
            "Use ReLU with He's initialisation, as nn.MLP(sizes, 'relu') does, or fewer layers, or skip connections.",
        )
