"""`History`, the record that `fit` returns."""

import math
from collections.abc import Sequence
from typing import Any


class History:
    """The loss of each finished epoch and, in `stopped`, why training ended early, if it did."""

    unit = "epoch"

    def __init__(
        self, loss: list[float] | None = None, val_loss: list[float] | None = None, stopped: str | None = None
    ) -> None:
        self.loss = [] if loss is None else list(loss)
        self.val_loss = [] if val_loss is None else list(val_loss)
        self.stopped = stopped

    def places(self, curve: list[float]) -> Sequence[int]:
        """Where each loss stands, counted in `unit`."""
        return range(len(curve))

    def latest(self) -> str:
        """The last epoch's losses, in words."""
        return ", ".join(f"{name} {curve[-1]:.4g}" for name, curve in self._curves().items())

    def _curves(self) -> dict[str, list[float]]:
        return {name: curve for name, curve in (("loss", self.loss), ("held-out loss", self.val_loss)) if curve}

    def __repr__(self) -> str:
        parts = [f"{len(self.loss)} epoch{'s' * (len(self.loss) != 1)}", self.latest(), self.stopped]
        return f"History({'; '.join(filter(None, parts))})"

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses on a log scale. Returns the matplotlib Axes: `ax.figure.savefig(path)` saves it."""
        try:
            from matplotlib import pyplot, ticker
        except ImportError as error:
            raise ImportError('Plotting needs matplotlib. In the clone, run: pip install ".[viz]"') from error
        ax = ax or pyplot.subplots(layout="constrained")[1]
        # A log scale would hide negative losses, which a likelihood can reach.
        values = self.loss + self.val_loss
        ax.set_yscale("symlog" if values and (min(values) < 0 or max(values) == 0) else "log")
        for name, curve in self._curves().items():
            drawable = [value if abs(value) < 1e200 else math.nan for value in curve]  # or the ticks overflow
            ax.plot(self.places(curve), drawable, label=name, marker="." if len(curve) < 50 else None)
        ax.set(xlabel=self.unit, ylabel="loss")
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        if self.val_loss:
            ax.legend()
        return ax
