"""A mini autograd engine on NumPy. Plain NumPy is the op API: `np.tanh(t)`, `t @ x`, `t.sum()`."""

__glassgrad__ = True  # messages skip this package's frames to find the user's line

import importlib
from typing import TYPE_CHECKING

from autograd import ops as ops
from autograd import tensor as tensor
from autograd.engine import allocator as allocator
from autograd.engine import habits as habits
from autograd.engine.blocks import Block
from autograd.engine.bundles import several
from autograd.engine.errors import JitError
from autograd.engine.graphs import Graph, Operation
from autograd.engine.modes import no_grad
from autograd.engine.observers import Look, Observer
from autograd.jit import jit
from autograd.ops.custom import primitive
from autograd.ops.randomness import draw
from autograd.tensor import Primitive, Tensor
from autograd.transforms.adapt import adapt
from autograd.transforms.checking import gradcheck
from autograd.transforms.checkpoint import checkpoint
from autograd.transforms.derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from autograd.transforms.vmap import vmap

if TYPE_CHECKING:
    from autograd.viz import BackwardPass, Page, debug, explain

tensor.__class__ = habits.NotAFunction
__all__ = [
    "BackwardPass",
    "Block",
    "Graph",
    "JitError",
    "Look",
    "Observer",
    "Operation",
    "Page",
    "Primitive",
    "Tensor",
    "adapt",
    "checkpoint",
    "debug",
    "draw",
    "explain",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
    "primitive",
    "several",
    "value_and_grad",
    "vjp",
    "vmap",
]


if not TYPE_CHECKING:  # or a type checker would pass any name

    def __getattr__(name: str) -> object:
        if name in ("BackwardPass", "Page", "debug", "explain"):  # loaded on first use, to keep importing quick
            return getattr(importlib.import_module("autograd.viz"), name)
        fix = habits.advice(f"autograd.{name}") or "Its ops are NumPy's own: call np.tanh(t), np.sum(t) and so on."
        raise AttributeError(f"autograd has no {name!r}. {fix}")
