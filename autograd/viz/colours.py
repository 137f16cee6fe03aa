"""The colour of a gradient's size. Lightness falls steadily, so the scale reads without colour vision too."""

import functools
import math
from collections.abc import Iterable

import numpy as np

# Pale yellow to blue, light enough throughout for dark numbers to be read on it.
RAMP = np.array([(255, 254, 232), (232, 245, 190), (176, 227, 198), (124, 200, 228), (104, 148, 236)])
ZERO, NAN, INF = "#d5d7db", "#f6bfd5", "#ffcf8f"
FIRST, CURRENT, LINK = "#c2185b", "#e8590c", "#1c4fd1"  # the first NaN or inf, this step, and what can be clicked
INK, MUTED, FAINT, NOTE = "#1b2330", "#586273", "#a4acb9", "#8a4b00"
FEWEST_DECADES = 4  # so that gradients of much the same size look much the same


class Scale:
    """A log scale over whole powers of ten that covers `sizes`."""

    def __init__(self, sizes: Iterable[float]) -> None:
        powers = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0]
        self.high = math.ceil(max(powers))
        self.low = min(math.floor(min(powers)), self.high - FEWEST_DECADES)

    def level(self, size: float) -> float:
        """From 0 for the smallest to 1 for the largest."""
        if not 0 < size < math.inf:
            return float(size != 0)
        return min(max((math.log10(size) - self.low) / (self.high - self.low), 0), 1)

    def colour(self, size: float, brightness: float = 1) -> str:
        if not 0 < size < math.inf:
            return (ZERO if brightness == 1 else FAINT) if size == 0 else INF if size > 0 else NAN
        return shade(round(self.level(size), 2), brightness)

    def ticks(self) -> list[tuple[str, str]]:
        """A label and a colour for up to eight powers of ten."""
        span = self.high - self.low
        powers = range(self.high, self.low - 1, -math.ceil(span / 7))
        return [(f"1e{p}" if p else "1", shade((p - self.low) / span)) for p in reversed(powers)]


@functools.lru_cache(maxsize=256)
def shade(level: float, brightness: float = 1) -> str:
    stops = np.linspace(0, 1, len(RAMP))
    return "#" + "".join(f"{round(brightness * np.interp(level, stops, channel)):02x}" for channel in RAMP.T)
