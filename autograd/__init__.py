"""A mini autograd engine on NumPy. Plain NumPy is the op API: `np.tanh(t)`, `t @ x`, `t.sum()`."""

import importlib
from typing import TYPE_CHECKING, Any

from autograd import ops as ops
from autograd.check import gradcheck
from autograd.custom import primitive
from autograd.errors import JitError
from autograd.graph import Block, no_grad
from autograd.jit import jit
from autograd.randomness import draw
from autograd.recompute import checkpoint
from autograd.tensor import Primitive, Tensor
from autograd.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

if TYPE_CHECKING:
    from autograd.viz import BackwardPass, debug, explain

__all__ = [
    "BackwardPass",
    "Block",
    "JitError",
    "Primitive",
    "Tensor",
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
    "value_and_grad",
    "vjp",
]


def __getattr__(name: str) -> Any:
    if name in ("BackwardPass", "debug", "explain"):  # loaded on first use, to keep importing quick
        return getattr(importlib.import_module("autograd.viz"), name)
    raise AttributeError(f"autograd has no {name!r}. Its ops are NumPy's own: call np.tanh(t), np.sum(t) and so on.")
