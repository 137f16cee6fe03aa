"""The tracer works on twins, and leaves every Tensor from before it alone."""

import numpy as np
from helpers import in_threads, leaf
from numpy.testing import assert_allclose

import nn
from autograd import Tensor, jit
from autograd.program.tracer import Tracer


def test_another_thread_sees_nothing_of_a_trace():
    w, count = leaf([1.0, 2.0]), Tensor(0.0)
    array = w.storage.value

    def step():
        (w * w).sum().backward()
        w.data -= w.grad
        count[...] = 1
        return in_threads(lambda: (w.tolist(), w.grad, count.item(), w.storage.value is array))

    tracer = Tracer()
    assert tracer.run(step) == [([1, 2], None, 0, True)]
    assert np.subtract in [step.like for step in tracer.program.instructions]


def test_two_threads_may_trace_one_model():
    X = np.ones((6, 3))
    for _ in range(5):
        model = nn.MLP([3, *[4] * 12, 3], rng=0)
        functions = [jit(model), jit(lambda x, model=model: model(x) * 1), jit(lambda x, model=model: model(x) + 0)]
        in_threads(*[lambda f=f: f(X) for f in functions])
        model.load_state_dict({key: value / 2 for key, value in model.state_dict().items()})
        for f in functions:
            assert_allclose(f(X).numpy(), model(X).numpy())
