"""Optimisers. Their state lives in Tensors, so the same code serves eager steps and compiled ones."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor, habits
from nn.layers.activations import Array
from nn.layers.module import Module, assign_state, checked_state, copies, finishing


def distinct(params: Iterable[Tensor]) -> list[Tensor]:
    """The parameters as a list in which a tied one appears once."""
    if isinstance(params, Module) or callable(params):
        raise TypeError("Pass the parameters themselves: model.parameters(), with the brackets.")
    unique = list({id(p): p for p in ([params] if isinstance(params, Tensor) else params)}.values())
    for p in unique:
        if not isinstance(p, Tensor) or not p.is_leaf:
            computed = " computed from one: scale the array before wrapping it"
            raise TypeError(
                f"A parameter must be an nn.Parameter or a Tensor(..., requires_grad=True), not a {type(p).__name__}"
                f"{computed if isinstance(p, Tensor) else '. Use model.parameters()'}."
            )
    return unique


def _check_range(name: str, value: float, below: float = math.inf) -> float:
    if isinstance(value, str) or value is None:
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, not {value}.")
    return float(value)


class Optimizer:
    """Holds the parameters, the learning rate and the state that `step` carries from call to call."""

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        self.params = distinct(params)
        if not self.params:
            raise ValueError("There are no parameters to optimise. Assign layers and nn.Parameters to the module.")
        self._lr = Tensor(_check_range("lr", lr))

    @property
    def lr(self) -> float:
        return self._lr.item()

    @lr.setter
    def lr(self, lr: float) -> None:
        if isinstance(lr, str) or not 0 <= lr < math.inf:
            _check_range("lr", lr)
        self._lr.data = lr

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        raise NotImplementedError

    def state_tensors(self) -> dict[str, Tensor]:
        state = {}
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                state[name.lstrip("_")] = value
            elif isinstance(value, list) and name != "params":
                state.update({f"{name}.{i}": x for i, x in enumerate(value) if isinstance(x, Tensor)})
        return state

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of the learning rate and of the running averages."""
        return copies(self.state_tensors())

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        tensors = self.state_tensors()
        finishing(functools.partial(assign_state, None, tensors, checked_state(tensors, state), {}))


habits.answer_on(Optimizer, "optimizer")


class SGD(Optimizer):
    """Gradient descent, optionally with momentum."""

    def __init__(self, params: Iterable[Tensor], lr: float, momentum: float = 0, weight_decay: float = 0) -> None:
        super().__init__(params, lr)
        self.momentum = _check_range("momentum", momentum)
        self.weight_decay = _check_range("weight_decay", weight_decay)
        self.velocity = [Tensor(np.zeros(p.shape, p.dtype)) for p in self.params]

    def step(self) -> None:
        lr = rate = self._lr.data
        for i, p in enumerate(self.params):
            g = p.grad
            if g is None:
                continue
            if self.weight_decay:
                g = g + self.weight_decay * p.numpy()
            if self.momentum:
                v = self.velocity[i].data
                v *= self.momentum
                v += g
                g = v
            if rate.dtype is not g.dtype:
                rate = lr.astype(g.dtype)
            p.descend(g, rate)


class Bundle:
    """Parameters whose running sums share flat arrays. On small ones, NumPy's cost is per call."""

    SMALL = 4096  # elements

    def __init__(self, members: dict[int, Tensor]) -> None:
        ends = itertools.accumulate((p.size for p in members.values()), initial=0)
        self.spans = {i: slice(*span) for i, span in zip(members, itertools.pairwise(ends), strict=True)}
        size, dtype = sum(p.size for p in members.values()), next(iter(members.values())).dtype
        # Adam's m and v: decaying sums of the gradients and of their squares.
        self.sums, self.sums_of_squares = Tensor(np.zeros(size, dtype)), Tensor(np.zeros(size, dtype))


class Adam(Optimizer):
    """Steps scaled by running averages of the gradient and of its square."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        if any(p.dtype == np.float16 for p in self.params):
            raise TypeError("In float16, Adam's eps rounds to 0 and the weights become NaN. Use np.float32, or nn.SGD.")
        self.betas = _check_range("betas[0]", betas[0], 1), _check_range("betas[1]", betas[1], 1)
        self.eps = _check_range("eps", eps)
        self.weight_decay = _check_range("weight_decay", weight_decay)
        self.steps = Tensor(np.zeros(len(self.params)))
        groups: dict[Any, dict[int, Tensor]] = {}
        for i, p in enumerate(self.params):
            groups.setdefault(p.dtype.name if p.size <= Bundle.SMALL else i, {})[i] = p
        self.bundles = [Bundle(members) for members in groups.values()]

    def update(self, g: Array, m: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Take the gradient `g` into `m` and `v`, and return the direction and the rate of step `t`.

            m ← β₁ m + g          m̂ = m (1 − β₁) / (1 − β₁ᵗ)
            v ← β₂ v + |g|²        v̂ = v (1 − β₂) / (1 − β₂ᵗ)          p ← p − lr m̂ / (√v̂ + ε)

        As Kingma and Ba suggest, the two corrections are applied to `lr` and `eps`, which are single numbers.
        """
        beta1, beta2 = self.betas
        m_correction = (1 - beta1) / (1 - beta1**t)
        v_correction = ((1 - beta2) / (1 - beta2**t)) ** 0.5
        lr, eps = self._lr.data[()] * m_correction / v_correction, self.eps / v_correction
        m *= beta1
        m += g
        v *= beta2
        squares = g * g.conj()
        v += squares
        root = np.sqrt(v, out=squares)  # one scratch array serves throughout, and stays in the cache
        root += eps.astype(g.dtype)
        return np.divide(m, root, out=root), lr.astype(g.dtype)[...]  # a 0-d array multiplies sooner than a scalar

    def step(self) -> None:
        gradients = [p.grad for p in self.params]
        if self.weight_decay:
            gradients = [g if g is None else self._decay(p, g) for p, g in zip(self.params, gradients, strict=True)]
        steps = self.steps.data
        if [g for g in gradients if g is None] or np.count_nonzero(steps != steps[0]):
            self._step_one_by_one(gradients, steps)
            return
        steps += 1
        for bundle in self.bundles:
            flat = [gradients[i].reshape(-1) for i in bundle.spans]
            g = flat[0] if len(flat) == 1 else np.concatenate(flat)
            direction, rate = self.update(g, bundle.sums.data, bundle.sums_of_squares.data, steps[0])
            for i, span in bundle.spans.items():
                self.params[i].descend(direction[span].reshape(self.params[i].shape), rate)

    def _step_one_by_one(self, gradients: list[Array], steps: Array) -> None:
        """Some parameter has sat out a step, so each keeps its own count."""
        for bundle in self.bundles:
            for i, span in bundle.spans.items():
                if (g := gradients[i]) is not None:
                    steps[i] += 1
                    m, v = bundle.sums.data[span], bundle.sums_of_squares.data[span]
                    direction, rate = self.update(g.reshape(-1), m, v, steps[i])
                    self.params[i].descend(direction.reshape(g.shape), rate)

    def _decay(self, p: Tensor, g: Array) -> Array:
        return g + self.weight_decay * p.numpy()

    def state_tensors(self) -> dict[str, Tensor]:
        state = super().state_tensors()
        for name in ("sums", "sums_of_squares"):
            parts = {i: getattr(bundle, name)[span] for bundle in self.bundles for i, span in bundle.spans.items()}
            state |= {f"{name}.{i}": parts[i].reshape(p.shape) for i, p in enumerate(self.params)}
        return state


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not through the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _decay(self, p: Tensor, g: Array) -> Array:
        p.descend(p.numpy(), (self._lr.data * self.weight_decay).astype(p.dtype))
        return g


def clip_grad_norm(params: Iterable[Tensor], max_norm: float) -> float:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm before."""
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be at least 0, not {max_norm}.")
    params = [p for p in distinct(params) if p.grad is not None]
    if not params:
        return 0.0
    sizes = [abs(p.grad) if p.dtype.kind == "c" else p.grad for p in params]
    # In float64, since the square of an exploding float32 gradient overflows.
    norm = np.sqrt(sum(np.add.reduce(np.square(x.astype(np.float64, copy=False)), None) for x in sizes))
    scale = np.minimum(max_norm / (norm + 1e-6), 1)
    for p in params:
        p.grad *= scale.astype(p.dtype)
    return norm.item()
