"""Random programs. `programs()` is a strategy for `(function, arrays)`; the function runs on ndarrays and Tensors.

Every variable is a 3 by 3 matrix, so any statement can follow any other, and each may use any earlier variable.
"""

import numpy as np
from hypothesis import strategies as st

from autograd.testing import arrays

SMOOTH = [
    "{a} + {b}",
    "{a} - 0.5 * {b}[0]",
    "np.tanh({a} * {b})",
    "{a} / (2 + np.cos({b}))",
    "np.sin({a} @ {b} / 3)",
    "np.exp(-({a} ** 2))",
    "np.log(1 + {a} * {a})",
    "{a} - {b}.mean(axis=1, keepdims=True)",
    "{a} * np.sin({b}.sum())",
    "np.where(MASK, {a}, {b})",
    "{a} * RAW",
    "{a}[[2, 0, 0]]",
    "np.concatenate([{a}[:1], {b}[1:]])",
    "np.stack([{a}[0], {b}[:, 1], {a}[0]])",
    "np.zeros_like({a})",
    "{a}.copy()",
]
# The thresholds are odd numbers, so that a constant never lands on one.
BRANCHING = ["np.maximum({a}, 0.1234)", "np.where({a} > 0.2345, {b}, -{a})", "np.clip({a}, -0.8765, 0.7654)"]
VIEWS = ["{a}", "{a}.T", "{a}[::-1]", "{a}[:, ::-1]", "{a}[None][0]", "{a}.reshape(3, 1, 3)[:, 0]"]
WRITES = [
    "{a}[0] = {b}[1]",
    "{a}[1:] += {b}[:-1]",
    "{a}[:, 2] *= np.cos({b}[0])",
    "{a}[1][2] = {b}[0, 0]",
    "{a}.T[0] = 0.5",
    "{a}[MASK] = {b}[2, 1]",
    "{a}[[0, 2, 0]] = np.sin({b})",
    "{a}[[1, 1]] -= {b}[0]",
    "{a} -= np.tanh({b})",
]
CONSTANTS = {"np": np, "MASK": np.arange(9).reshape(3, 3) % 4 == 1, "RAW": np.linspace(-1, 1, 9).reshape(3, 3)}


class Program:
    """A function that prints as its source, so that a failing example can be pasted and run."""

    def __init__(self, source):
        self.source, names = source, dict(CONSTANTS)
        exec(source, names)
        self.function = names["program"]

    def __call__(self, *arrays):
        return self.function(*arrays)

    def __repr__(self):
        return f"\n{self.source}\n"


@st.composite
def programs(draw, writes=True, dtypes=(np.float64,)):
    """The program returns a scalar that depends on all its variables, and leaves its arguments alone."""
    templates = st.sampled_from(SMOOTH + BRANCHING) | st.sampled_from(VIEWS)
    if writes:
        templates |= st.sampled_from(WRITES)
    names, lines = ["v0", "v1"], ["v0, v1 = x.copy(), y.copy()"]
    for template, a, b in draw(st.lists(st.tuples(templates, *[st.integers(0, 15)] * 2), min_size=4, max_size=14)):
        line = template.format(a=names[-1 - a % len(names)], b=names[b % len(names)])
        if template not in WRITES:
            names.append(f"v{len(names)}")
            line = f"{names[-1]} = {line}"
        lines.append(line)
    lines.append(f"return sum(np.sum(np.sin(v + k * RAW)) for k, v in enumerate([x, {', '.join(names)}]))")
    source = "\n    ".join(["def program(x, y):", *lines])
    return Program(source), [draw(arrays((3, 3), dtypes=dtypes)) for _ in "xy"]
