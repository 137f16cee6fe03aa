"""What the loss curves of a `History` show to be wrong with the training."""

from collections.abc import Iterator

import numpy as np

from nn.diagnosis.inspection import Inspection
from nn.diagnosis.loops import Watched
from nn.diagnosis.symptoms import Finding
from nn.training.history import History


class Curves:
    """A history's losses. A watched run's are averaged over stretches of steps, which then act as epochs."""

    def __init__(self, history: History) -> None:
        self.loss, self.val_loss, self.stopped = history.loss, history.val_loss, history.stopped
        self.unit, self.starts, self.length = history.unit, list(range(len(self.loss))), len(self.loss)
        lost = next((i for i, loss in enumerate(self.loss) if not np.isfinite(loss)), None)
        self.lost_at = None if lost is None else history.places(self.loss)[lost]  # where it stopped being finite
        self.has_trained = bool(self.loss) or isinstance(history, Watched)
        if isinstance(history, Watched):
            count = min(max(len(self.loss) // 8, 4), len(self.loss), 40)
            stretches = np.array_split(range(len(self.loss)), count) if count else []
            self.loss = [float(np.mean(np.take(history.loss, each))) for each in stretches]
            self.starts, self.length = [history.steps[x[0]] for x in stretches], history.count

    def at(self, i: int | np.integer) -> str:
        return f"{self.unit} {self.starts[i]}"

    @property
    def span(self) -> str:
        return f"{self.length:,} {self.unit}{'s' * (self.length != 1)}"


def _smoothed(curve: list[float]) -> np.ndarray:
    """Running medians over a tenth of the curve, since batches and dropout make each epoch noisy."""
    width = min(max(len(curve) // 10, 1), 50)
    return np.median(np.lib.stride_tricks.sliding_window_view(np.array(curve, float), width), axis=1)


def rate_too_high(history: Curves, seen: Inspection) -> Iterator[Finding]:
    if evidence := _instability(history, seen):
        cure = "Divide the learning rate by 3 to 10, and start again from fresh weights."
        yield Finding("learning-rate-too-high", None, evidence, cure)


def _instability(history: Curves, seen: Inspection) -> str | None:
    loss, stopped = np.array(history.loss, float), history.stopped or ""
    if "learning rate" in stopped or history.lost_at:
        return f"The loss stopped being finite in {history.unit} {history.lost_at or history.length}."
    if len(loss) < 2 or not np.isfinite(loss).all() or seen.has_learned:
        return None
    smooth, steps = _smoothed(history.loss), np.diff(loss[len(loss) // 3 :])
    end, noise = smooth[-1], np.median(np.abs(steps))
    if end - loss[0] > 0.2 * abs(loss[0]) and not 0 < end < 0.9 * seen.guess:
        return f"The loss rose from {loss[0]:.4g} to {loss[-1]:.4g} in {history.span}."
    jump = loss.max() - loss[: loss.argmax() + 1].min()
    if jump > max(abs(loss.max()) / 3, 20 * noise) and min(end, seen.loss) > 0.9 * seen.guess:
        return (
            f"The loss jumped to {loss.max():.4g} in {history.at(loss.argmax())}, and nothing has been learned since."
        )
    zigzags = len(steps) >= 4 and np.mean(steps > 0) >= 0.25 and noise > 0.02 * abs(end)
    if zigzags and end > 1.2 * seen.guess > 0 and seen.loss > seen.guess:
        return (
            f"The loss zig-zags by {noise:.2g} about {end:.4g}, "
            f"which is worse than the {seen.guess:.4g} of a constant guess."
        )
    # With mini-batches the damage is done within the first epoch. It shows in the biases, which start near zero.
    spread = max((np.std(layer.bias()) for layer in seen.hidden), default=0)
    if spread > 2 and loss[0] > 1.2 * seen.guess > 0 and np.ptp(loss) > 0.02 * loss[0]:
        return (
            f"The early loss of {loss[0]:.4g} was worse than a constant guess ({seen.guess:.4g}), "
            f"and the steps have scattered the biases by {spread:.3g}."
        )
    return None


def rate_too_low(history: Curves, seen: Inspection) -> Iterator[Finding]:
    """A converged loss is flat too, but it fell first and then slowed. A crawl keeps its pace."""
    loss = np.array(history.loss, float)
    if len(loss) < 3 or seen.has_learned or not np.isfinite(loss).all():
        return
    if _targets_look_shuffled(seen) and seen.loss < 1.002 * seen.guess:  # it crawls since it can only memorise
        return
    smooth = _smoothed(history.loss)
    fall, late_fall, size = smooth[0] - smooth[-1], smooth[len(smooth) // 2] - smooth[-1], abs(loss[0])
    slow = loss[0] - smooth[-1] < 0.002 * min(len(loss), 20) * size
    steady = late_fall > fall / 5 > 0 and fall < 0.75 * size and np.mean(np.diff(loss) < 0) > 0.9
    unmoved = np.ptp(smooth) <= 0.02 * size and seen.loss > 1.002 * seen.guess
    if (steady and seen.loss > 0.8 * seen.guess and (slow or len(loss) >= 20)) or (unmoved and slow):
        yield Finding(
            "learning-rate-too-low",
            None,
            f"The loss only went from {loss[0]:.6g} to {loss[-1]:.6g} in {history.span}, "
            f"and a constant guess scores {seen.guess:.4g}.",
            "Multiply the learning rate by 10, and again while the loss falls smoothly. Or use nn.Adam.",
        )


def overfitting(history: Curves, seen: Inspection) -> Iterator[Finding]:
    if len(history.val_loss) < 5 or len(history.val_loss) != len(history.loss):
        return
    loss, held_out = _smoothed(history.loss), _smoothed(history.val_loss)
    best = held_out.argmin()
    # A share of the starting loss as well, or a wobble about zero would count.
    margin = 0.2 * abs(held_out[best]) + 0.05 * abs(np.fmin(seen.guess, history.val_loss[0]))
    stays_up = min(*held_out[-3:], history.val_loss[-1]) > held_out[best] + margin
    if stays_up and loss[-1] < loss[best] - 0.1 * abs(loss[best]) and held_out[-1] > loss[-1] + margin:
        epoch = int(np.argmin(history.val_loss))
        yield Finding(
            "overfitting",
            None,
            f"Since epoch {epoch} the held-out loss has risen from {history.val_loss[epoch]:.4g} to "
            f"{history.val_loss[-1]:.4g}, while the training loss fell from {history.loss[epoch]:.4g} to "
            f"{history.loss[-1]:.4g}.",
            f"Stop near epoch {epoch}, or use more data, a smaller model, nn.Dropout or weight decay (nn.AdamW).",
        )


def not_learning(history: Curves, seen: Inspection) -> Iterator[Finding]:
    """The last resort, so that a run that learned nothing is never called healthy."""
    if not history.has_trained or seen.guess == 0:
        return
    loss, is_shuffled = history.loss, _targets_look_shuffled(seen)
    bar = seen.guess - (0.4 if is_shuffled else 0.1) * abs(seen.guess)
    if seen.loss > bar:
        span = history.span if loss else "training"
        evidence = f"After {span} the loss is {seen.loss:.4g}, and a constant guess scores {seen.guess:.4g}."
    elif is_shuffled and min(history.val_loss, default=0) > seen.guess > 0:
        evidence = (
            f"The held-out loss never fell below {min(history.val_loss):.4g}, and a constant guess scores "
            f"{seen.guess:.4g}. The model is only memorising."
        )
    elif np.isnan(seen.guess) and len(loss) > 1 and not _smoothed(loss)[-1] < loss[0] - 0.05 * abs(loss[0]):
        evidence = f"The loss only went from {loss[0]:.4g} to {loss[-1]:.4g} in {history.span}."
    else:
        return
    yield Finding(
        "not-learning",
        None,
        evidence + " Similar rows have no more similar targets than any others do." * is_shuffled,
        "Check that each row still has its own target: shuffle X and y with one permutation. Then try to fit ten rows "
        "exactly. If that works, train for longer, or use a larger model.",
    )


def _targets_look_shuffled(seen: Inspection) -> bool:
    """Whether a row's nearest neighbours tell nothing about its target."""
    if seen.y is None or len(seen.y) < 50 or seen.X.dtype.kind != "f":
        return False
    X, y = (x.reshape(len(x), -1).astype(float) for x in (seen.X, seen.y))
    X = (X - X.mean(0)) / (X.std(0) + 0.1 * X.std())
    distances = np.sum(X * X, 1) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)

    def gap(others: np.ndarray) -> float:
        return float(np.mean(abs(y - y[others]) if seen.y.dtype.kind == "f" else y != y[others]))

    by_chance = np.mean([gap(np.random.default_rng(k).permutation(len(y))) for k in range(5)])
    return bool(np.mean([*map(gap, distances.argpartition(5)[:, :5].T)]) > 0.92 * by_chance > 0)
