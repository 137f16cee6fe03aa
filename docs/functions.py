"""Write functions.md from the engine's table of functions. Run it after adding one."""

import inspect
from pathlib import Path

import numpy as np
from scipy import special

from autograd import Primitive
from autograd.engine.dispatch import FUNCTIONS, describe, find

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Functions

<!-- Written by docs/functions.py: edit that, not this page. -->

These NumPy functions take Tensors, with NumPy's own signatures. So do their aliases (`np.abs`, `np.concat`), the
operators, indexing and the matching ndarray methods. All can be differentiated twice, except those in the last row.
The gradient at a kink is given under [semantics](semantics.md#kinks).

| Family | Functions |
| --- | --- |
"""
FOOT = """
Every ufunc of two arguments above also has its `.outer`. A function that is newer than your NumPy is left out of the
engine too.

Any other function, and any option that has no gradient, raises an error that names it, unless no Tensor in the call
needs a gradient.
SciPy's other functions, and those of NumPy's that are written in Python, need [`adapt`](adapt.md).
To add a function, write a [primitive](testing.md#a-primitive-of-your-own).
"""
# Each family, with the modules of autograd.ops that it is written in
FAMILIES = {
    "Elementwise": ["elementwise", "special"],
    "Complex numbers": ["complexes"],
    "Choosing": ["choices"],
    "Reductions and scans": ["reductions", "scans", "statistics", "tallies", "methods"],
    "Sorting": ["sorting"],
    "Shapes": ["shapes"],
    "Rearranging": ["rearranging", "padding", "indexing"],
    "Joining and splitting": ["joining"],
    "Creating": ["assignment"],
    "Products": ["products", "einsum"],
    "Linear algebra": ["linalg", "decompositions", "eigenproblems", "norms"],
    "Differences, integrals and grids": ["numerics", "grids"],
    "Fourier transforms": ["fourier"],
    "SciPy's `scipy.special`": [],
    "No gradient: the result is plain NumPy": ["constants", "ties"],
}


def home(ours):
    """The module that holds a function, or its rules."""
    if isinstance(ours, Primitive):
        return next((home(rule) for rule in ours.rules if rule), "constants")
    return inspect.unwrap(getattr(ours, "func", ours)).__module__.rpartition(".")[2]


def names_by_family():
    family_of = {module: family for family, modules in FAMILIES.items() for module in modules}
    names = {family: [] for family in FAMILIES}
    find(None)  # loads the ops that wait for their first use
    for function, ours in FUNCTIONS.items():
        name = "" if isinstance(function, str) else describe(function)
        is_outer = name.endswith(".outer") and isinstance(getattr(function, "__self__", None), np.ufunc)
        if isinstance(function, np.ufunc) and getattr(special, function.__name__, None) is function:
            names["SciPy's `scipy.special`"].append(function.__name__.replace("psi", "digamma"))
        elif name.startswith("np.") and not is_outer:
            names[family_of[home(ours)]].append(name.removeprefix("np."))
    return names


def page(names):
    rows = [f"| {family} | {' '.join(f'`{name}`' for name in sorted(listed))} |\n" for family, listed in names.items()]
    return HEAD + "".join(rows) + FOOT


if __name__ == "__main__":
    PAGE.write_text(page(names_by_family()), encoding="utf-8")
