"""A transform inside `vmap`, of a row or of a shared value, under each way of differentiating or compiling that."""

import numpy as np
import pytest
from helpers import leaf
from numpy.testing import assert_allclose

from autograd import adapt, checkpoint, grad, hessian, hvp, jacobian, jit, jvp, value_and_grad, vjp, vmap

X, W = np.random.default_rng(0).normal(size=(2, 3, 3))


def looped(f):
    return lambda xs: np.stack([f(x) for x in xs])


def loss(a, b):
    return np.sum(np.sin(a * b)[1:] * a[:-1]) + np.max(a * b)


def through_backward(f):
    def gradient(w):
        f(2 * (w := leaf(w))).backward()
        return w.grad

    return gradient


INNER = {
    "grad": lambda a, b: grad(loss)(a, b),
    "grad of both": lambda a, b: sum(grad(loss, (0, 1))(a, b)),
    "grad of a slice": lambda a, b: grad(loss)(a[1:], b[1:]),
    "value": lambda a, b: value_and_grad(loss)(a, b)[0],
    "aux": lambda a, b: grad(lambda a: (loss(a, b), a * b + a), has_aux=True)(a)[1],
    "identity": lambda a, b: vjp(lambda a: a, a)[0] * b,
    "jacobian": lambda a, b: jacobian(lambda a: np.tanh(a * b[::-1]).cumsum())(a),
    "hessian": lambda a, b: hessian(loss)(a, b),
    "jvp": lambda a, b: jvp(np.sin, (a,), (b,))[1],
    "vjp": lambda a, b: vjp(np.sin, a)[1](b)[0],
    "hvp": lambda a, b: hvp(lambda a: loss(a, a), a, b),
    "checkpoint": lambda a, b: grad(checkpoint(loss))(a, b),
    "adapt": lambda a, b: grad(adapt(lambda a: loss(np.array([a[1], a[0], 1.0]), b)))(a),
    "vmap": lambda a, b: vmap(grad(lambda a, b: np.sin(a * b)))(a, b),
}
OUTER = {
    "backward": lambda f: through_backward(f)(W[0]),
    "grad": lambda f: grad(f)(W[0]),
    "hessian": lambda f: hessian(f)(W[0]),
    "jvp": lambda f: jvp(f, (W[0],), (W[1],))[1],
    "jit": lambda f: looped(jit(grad(f)))(W),
    "vmap": lambda f: vmap(grad(f))(W),
}


@pytest.mark.parametrize("inner", INNER.values(), ids=INNER)
@pytest.mark.parametrize("is_of_the_row", [False, True])
def test_it_equals_a_loop(inner, is_of_the_row):
    def total(each):
        return lambda w: np.sum(each(lambda x: inner(x, w) if is_of_the_row else inner(w, x))(X) ** 2)

    for name, outer in OUTER.items():
        assert_allclose(outer(total(vmap)), outer(total(looped)), atol=1e-9, err_msg=name)
