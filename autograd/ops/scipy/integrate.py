"""Step sizes for `solve_ivp` that suit the gradient too.

The solver sizes its steps by the error of the solution alone. Near a state of rest that is 0, and the steps grow until
the gradient is nonsense. So each step is replayed with the inputs nudged, and rejected if the difference is inaccurate.
"""

import numpy as np
from scipy import integrate

from autograd.engine.cache import replay
from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.engine.interpreters import is_running
from autograd.graph import Array, Node
from autograd.program.stand_ins import Unrepeatable
from autograd.program.tracer import Tracer
from autograd.tensor import Tensor
from autograd.transforms.adapt.rewriting import rewritten

NUDGE = 1e-6
SLACK = 30  # times the tolerance. Below that, the steps stay just those of the plain function


def _nudged(tensor: Tensor, moved: dict[Node, Array], rng: np.random.Generator) -> Array:
    """What `tensor` would be after a small change to all that it is made from. `moved` has the nodes done so far."""
    assert tensor.node
    new, stack = {tensor.node} - moved.keys(), [tensor.node]
    while stack:
        parents = {node for node in stack.pop().parents.values() if node not in moved and node not in new}
        new |= parents
        stack += parents
    for node, (_, args) in replay(node for node in new if node.parents):
        args = [*args]
        for i, parent in node.parents.items():
            if parent not in moved:  # an input
                moved[parent] = args[i] + NUDGE * (abs(args[i]) + 1e-3) * rng.uniform(0.5, 1, args[i].shape)
            args[i] = moved[parent]
        if node not in moved:
            moved[node] = node.op.forward(*args, **node.kwargs)
    return moved.get(tensor.node, tensor.storage.read())


def _for_the_gradient_too(error_norm: Array) -> Function:
    def norm(self: Array, K: Array, h: Array, scale: Array) -> Array:
        if is_running(Tracer):
            raise Unrepeatable("solve_ivp chooses its steps as it goes")
        result = (rewritten(error_norm) or error_norm)(self, K, h, scale)
        if not (isinstance(K, Tensor) and K.node):
            return result
        moved, rng = self.__dict__.setdefault("nudged", ({}, np.random.default_rng(0)))
        with np.errstate(all="ignore"):
            slopes, step = K.storage.read(), float(h.storage.read() if isinstance(h, Tensor) else h)
            y = self.y.storage.read() if isinstance(self.y, Tensor) else self.y
            change = _nudged(K, moved, rng) - slopes
            drift = _nudged(self.y, moved, rng) - y if getattr(self.y, "node", None) else 0
            size = max(np.max(abs(drift)), abs(step) * np.max(abs(change[0])), np.max(abs(y)) * NUDGE * 1e-2)
            size = size or abs(step) * np.max(abs(change))
            error = (
                error_norm(self, change, step, SLACK * max(np.max(self.rtol), 1e-7) * np.full(len(y), size))
                if size
                else 0
            )
        if getattr(result, "node", None):
            moved[result.node] = result.storage.read()  # the nudged solution takes the same steps
        return max(result, error) if error > 0.3 else result

    return norm


for _method in integrate.RK45, integrate.DOP853:
    FUNCTIONS[_method._estimate_error_norm] = _for_the_gradient_too(_method._estimate_error_norm)
