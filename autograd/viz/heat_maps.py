"""The numbers on the page: each array as a table or a heat map, and the arithmetic behind the small ones."""

import itertools
import json
import math
from collections import defaultdict

import numpy as np

from autograd.graph import Array
from autograd.viz.arithmetic import Arithmetic
from autograd.viz.colours import Scale
from autograd.viz.formulas import Formula
from autograd.viz.labels import key_of
from autograd.viz.numerals import as_matrix, is_small, number, size_of, summary, table

HEAT_MAP = 12, 16  # the most rows and columns
MOST_GAPS_FILLED = 60_000  # in all the arithmetic of a page


class Numbers:
    """What several steps show is stored once."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self.room = scale, MOST_GAPS_FILLED
        self.maps: dict[str, int] = {}
        self.palette: dict[str, int] = {}
        self.elements: dict[str, dict[int, str]] = defaultdict(dict)  # those in the arithmetic, by array and place

    def record(self) -> dict:
        return {"maps": [*map(json.loads, self.maps)], "palette": [*self.palette], "elements": self.elements}

    def map_of(self, array: Array, is_gradient: bool, is_drawn: bool = True) -> int:
        shown: dict = {"remark": ", ".join(summary(array))}
        if array is not None:
            shown["shape"] = array.shape
        if array is not None and array.size and is_drawn:
            matrix = as_matrix(array)
            places = _largest_of_each_block(np.abs(matrix))
            picked = matrix.flat[places]
            largest = size_of(picked[np.isfinite(picked)]) or 1
            shown["fills"] = [[self._fill(abs(x), largest, is_gradient) for x in row] for row in picked]
            shown["numbers"] = [number(x) for x in picked.flat]
            if is_small(array):
                shown["texts"], shown["remark"] = table(array)
            elif places.size < array.size:
                shown["places"] = places.ravel().tolist()
        return self.maps.setdefault(json.dumps(shown), len(self.maps))

    def _fill(self, size: float, largest: float, is_gradient: bool) -> int:
        is_grey = not is_gradient and math.isfinite(size)
        fill = "#" + f"{252 - 5 * round(14 * (size / largest)):02x}" * 3 if is_grey else self.scale.colour(size)
        return self.palette.setdefault(fill, len(self.palette))

    def arithmetic(self, formula: Formula | None, result: Array) -> dict | None:
        """A template, and for each of its gaps an array and the element of it that goes into each of `result`."""
        if not formula or result is None or not is_small(result) or self.room < 0:
            return None
        worked = Arithmetic(formula, result.size)
        if not worked.template or not formula.gives(result, math.inf):
            return None
        gaps = []
        for term, array, places in worked.gaps:
            key = key_of(term) if term else f"c{len(self.elements)}"
            self.elements[key] |= {
                place: number(array.flat[place]) for place in {*places.tolist()} - self.elements[key].keys()
            }
            gaps.append([key, places.tolist()])
        self.room -= len(gaps) * result.size
        return {"template": worked.template, "gaps": gaps, "results": [*map(number, result.flat)]}


def _largest_of_each_block(sizes: np.ndarray) -> np.ndarray:
    """The flat places of at most HEAT_MAP elements. A NaN counts as the largest, so none is hidden."""
    rows, columns = (
        np.linspace(0, n, min(n, most) + 1, dtype=int).tolist() for n, most in zip(sizes.shape, HEAT_MAP, strict=True)
    )

    def place(top: int, bottom: int, left: int, right: int) -> int:
        i, j = divmod(int(sizes[top:bottom, left:right].argmax()), right - left)
        return (top + i) * sizes.shape[1] + left + j

    return np.array([[place(*a, *b) for b in itertools.pairwise(columns)] for a in itertools.pairwise(rows)])
