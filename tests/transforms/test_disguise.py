"""Inside a transform or jit, a function computes what it computes on plain arrays, or there is an error."""

import functools
import itertools
import math
import numbers
import statistics
import traceback
from collections.abc import Iterable, Sized
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import leaf
from numpy.testing import assert_allclose

from autograd import Tensor, adapt, grad, hessian, jacobian, jit, value_and_grad, vmap

X = np.array([1.0, 2.0, 4.0])
TESTS = [
    np.isscalar,
    np.iterable,
    lambda x: isinstance(x, Iterable),
    lambda x: isinstance(x, Sized) or hasattr(x, "__len__"),
    lambda x: isinstance(x, np.ndarray),
    lambda x: isinstance(x, float),
    lambda x: isinstance(x, np.floating),
    lambda x: isinstance(x, numbers.Real),
    lambda x: hasattr(x, "__len__") and x.ndim > 0,
    lambda x: hasattr(x, "__iter__") and x.ndim > 0,
]


@pytest.mark.parametrize("wrap", [value_and_grad, lambda f: jit(value_and_grad(f)), lambda f: jit(lambda x: [f(x)])])
@pytest.mark.parametrize("x", [X, X.astype(np.float32), np.float64(2), np.array(2.0)])
def test_type_tests_answer_as_for_the_plain_value(wrap, x):
    def f(x):
        answers = [test(y) for y in (x, x * 2, x.sum(), np.zeros_like(x), x[..., None]) for test in TESTS]
        return x.sum() * 0 + sum(k * k for k, answer in enumerate(answers) if answer)

    wrapped = wrap(f)
    assert [wrapped(x)[0], wrapped(x)[0]] == [f(x), f(x)]
    assert getattr(wrapped, "traces", 1) == 1, wrapped.obstacle


def test_the_users_own_tensors_are_never_disguised():
    w, seen = leaf(X), []
    grad(lambda x: seen.append(isinstance(w, np.ndarray)) or x)(1.0)
    grad(lambda x: seen.append(isinstance(x, np.ndarray)) or x.sum())(Tensor(X))
    assert seen == [False, False] and not isinstance(w * 2, np.ndarray)


def fill(x):
    out = np.zeros(2)
    out[0] = x[0] ** 2
    return out.sum()


REFUSED = [
    fill,
    lambda x: math.exp(x[0]),
    lambda x: np.asarray(x).sum(),
    lambda x: x[0] in {1.0},
    lambda x: x.tobytes(),
]


@pytest.mark.parametrize("f", REFUSED)
@pytest.mark.parametrize("transform", [grad, hessian])
def test_a_swallowed_refusal_surfaces_with_its_line_and_advises_no_cut(f, transform):
    for function in (f, functools.partial(forgiving, f)):
        with pytest.raises((TypeError, AttributeError)) as caught:
            transform(function)(X)
        assert ("out[0] = x[0]" if f is fill else "lambda x: ") in "".join(traceback.format_exception(caught.value))
        assert "item()" not in str(caught.value) and "numpy()" not in str(caught.value)


def test_a_cache_cannot_swap_a_number_for_a_constant():
    cached = functools.cache(lambda t: t * t)
    cached(2.0)
    with pytest.raises(TypeError, match="cache"):
        grad(cached)(2.0)


@pytest.mark.parametrize(
    "cut", [lambda x: (x @ x).item(), lambda x: sum(x.tolist()), lambda x: x.numpy(), lambda x: x.data]
)
def test_an_output_that_was_cut_off_raises(cut):
    for f in (cut, lambda x: (x, cut(x)), lambda x: cut(x) * leaf(1.0)):
        with pytest.raises(TypeError, match=r"taken out of the graph, at test_disguise\.py"):
            jacobian(f)(X)


def test_an_input_that_was_cut_off_raises():
    with pytest.raises(TypeError, match="taken out of the graph"):
        grad(lambda a, b: a * b.item(), (0, 1))(1.0, 2.0)


def test_a_look_at_the_numbers_does_no_harm():
    assert grad(lambda x: np.inf if x.item() < 0 else x)(-1.0) == 0
    assert grad(lambda x: np.floor(x) + (x.item() > 9))(2.0) == 0
    assert grad(lambda x: x.detach())(2.0) == 0


A, SHUFFLED = pd.Series(X, list("abc")), pd.Series([5.0, 7.0, 1.0], list("cab"))
FRAME = pd.DataFrame({"u": X, "v": X**2}, A.index)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: ((w * A - SHUFFLED) ** 2).sum(),
        lambda w: np.multiply(A, w).std(),
        lambda w: np.exp(A * w).var(),
        lambda w: (w * A.where(A > 1)).sum(),
        lambda w: ((w * A)[1:] - (w * A)[:-1]).sum(),
        lambda w: ((w * FRAME).sum() ** 2).sum(),
    ],
)
def test_what_pandas_would_do_differently_is_refused(f):
    with pytest.raises(TypeError, match=r"pandas.*to_numpy"):
        grad(f)(0.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: np.mean((A - w * FRAME["v"]) ** 2),
        lambda w: np.var(np.exp(A * w)) + (w * A).std(ddof=0) + (w * A).values.var(),
        lambda w: ((FRAME @ (w * X[:2]) - A) ** 2).sum(),
    ],
)
def test_what_pandas_does_as_numpy_does_works(f):
    assert_allclose(grad(f)(0.5), (f(0.500001) - f(0.499999)) / 2e-6, rtol=1e-7)


def test_a_graph_that_is_retained_is_still_guarded():
    loss = leaf(2.0) ** 2
    loss.backward(retain_graph=True)
    with pytest.raises(TypeError, match="lose the gradient"):
        math.exp(loss)


def test_small_habits_of_numpy():
    def f(x):
        total = x.sum()
        copy = total[...]
        copy += 1
        return total

    assert value_and_grad(f)(X)[0] == 7
    assert np.clip(Tensor(np.uint8([3, 250])), -5, 300).tolist() == [3, 250]
    with pytest.raises(ValueError, match="always a copy"):
        np.asarray(Tensor(X), copy=False)
    for a in np.random.default_rng(0).normal(size=(10, 3, 3)):
        assert_allclose(np.linalg.eigh(Tensor(a), "U")[1].numpy(), np.linalg.eigh(a, "U")[1])


def test_a_matrix_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000 by 1,000,000.*hvp"):
        hessian(lambda x: np.sum(x**2))(np.ones(10**6))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ((x[0] - x[1] - 1) ** 2).item(),
        lambda x: round((x[0] - x[1] - 1) ** 2, 10),
        lambda x: float(f"{np.exp(x[0] - x[1]):.15f}"),
    ],
)
def test_a_cut_is_found_where_all_the_inputs_are_equal(f):
    with pytest.raises(TypeError, match="taken out of the graph"):
        grad(f)(np.zeros(2))


def test_logging_a_loss_costs_no_further_run():
    rng, log = np.random.default_rng(0), []

    def f(used, unused):
        loss = np.sum(used * rng.normal(size=3))
        log.append(loss.item())
        return loss

    assert not grad(f, (0, 1))(X, X)[1].any()
    assert len(log) == 1


@pytest.mark.parametrize("use", [statistics.mean, lambda x: x.view(), lambda x: x.astype(object)])
def test_what_only_an_ndarray_can_do_is_not_swallowed(use):
    def f(x):
        try:
            return np.sum(use(x))
        except Exception:
            return 1e10

    with pytest.raises((TypeError, AttributeError)):
        grad(f)(X)


@pytest.mark.parametrize("step", [lambda s: s.copy(), lambda s: s > 3, lambda s: np.sign(s - 3), np.floor])
def test_labels_outlast_any_step(step):
    a, b = pd.Series(X, list("abc")), pd.Series([30.0, 20, 10], list("cba"))

    def f(w):
        return (step(w * a) * b * w).sum()

    try:
        value = value_and_grad(f)(2.1)[0]
    except TypeError as error:
        assert "pandas" in str(error)
    else:
        assert_allclose(value, f(2.1))


def assigned(x):
    y = x * 2
    y[0] = x[1].item()
    return -y


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[0] * x[1].item(),
        lambda x: x[:2].sum() * sum(x.tolist()),
        lambda x: (column := x[1:].reshape(2, 1).T)[0, 0] * np.exp(column[0, 1]).item(),
        lambda x: np.stack([x.prod(), math.exp(x[1].item())]) - 1,
        lambda x: np.concatenate([x, x.numpy() ** 2]),
        assigned,
        lambda x: (y := np.exp(x))[0] * math.log(y[1].item()),
        lambda x: x[0].item() ** 2 + x[[1, 2]].sum(),
        lambda x: np.stack([x.prod(), x[0].item() * x[1].item()]).reshape(2, 1).T,
        lambda x: np.where(x > 1, x, np.array(x.tolist()) ** 2),
    ],
)
def test_an_element_that_was_cut_off_raises(f):
    with pytest.raises(TypeError, match=r"taken out of the graph, at test_disguise\.py"):
        jacobian(f)(X)


def test_logging_what_goes_unused_does_no_harm_even_amid_noise():
    rng, log = np.random.default_rng(0), []

    def f(x):
        log.append(x.tolist())
        return np.stack([x[0] ** 2 + rng.normal(), 1.0])

    assert_allclose(jacobian(f)(X), [[2, 0, 0], [0, 0, 0]])
    assert_allclose(grad(lambda x: np.log(np.exp(x - x.max().item()).sum()))(X), np.exp(X) / np.exp(X).sum())


def forgiving(f, x):
    try:
        return f(x)
    except Exception:
        return 1e10


def test_a_worker_thread_is_part_of_the_function():
    def in_a_worker(f):
        with ThreadPoolExecutor(1) as pool:
            return grad(lambda x: pool.submit(f, 2 * x).result())(X)

    assert_allclose(in_a_worker(lambda x: x.sum() if isinstance(x, np.ndarray) else 0), [2, 2, 2])
    with pytest.raises(TypeError, match="taken out of the graph"):
        in_a_worker(lambda x: x.sum().item())
    with pytest.raises(TypeError, match="taken out of the graph"):
        in_a_worker(lambda x: grad(lambda y: y * (x[0] ** 2).item())(1.0))
    for refused in *REFUSED, np.unwrap, np.frexp:
        with pytest.raises((TypeError, AttributeError)) as caught:
            in_a_worker(functools.partial(forgiving, refused))
        assert "item()" not in str(caught.value)
    own = leaf(1.0)  # and a Tensor that has nothing to do with it stays what it is
    assert_allclose(in_a_worker(lambda x: x.sum() * isinstance(own * 2, float)), [0, 0, 0])


def test_code_for_any_librarys_arrays_takes_the_plain_branch():
    def as_plain(x):
        return x.detach().numpy() if hasattr(x, "detach") or hasattr(x, "numpy") else x

    assert_allclose(grad(lambda x: (as_plain(x) * x).sum())(X), 2 * X)
    assert type(as_plain(leaf(X))) is np.ndarray and not Tensor.detach(leaf(X)).requires_grad


RNG, BATCHES = np.random.default_rng(0), itertools.repeat(np.ones(3))


@pytest.mark.parametrize("wrap", [lambda f: f, jit, lambda f: lambda x: vmap(f)(np.stack([x, x]))])
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda w: ((np.full(10, 100, "f") - w) ** 2).mean().item(), np.float32(0)),
        (lambda p: np.log(1 - p).item(), np.float64(0.9995)),
        (lambda z: z.imag.item(), np.complex128(1 + 2j)),
    ],
)
def test_a_cut_is_found_amid_rounding_and_near_the_edge_of_a_domain(f, x, wrap):
    with pytest.raises(TypeError, match="taken out of the graph"):
        wrap(grad(f))(x)


@pytest.mark.parametrize(
    "noise", [lambda: RNG.normal(size=3), lambda: np.random.default_rng().normal(size=3), lambda: next(BATCHES)]
)
def test_a_cut_is_found_in_a_function_that_never_gives_the_same_twice(noise):
    with pytest.raises(TypeError, match="taken out of the graph"):
        grad(lambda w: (noise() @ w).item())(X)


def test_numbers_that_are_only_logged_or_compared_cost_no_further_run():
    log, batches, state = [], iter(np.ones((2, 3))), Model()

    def f(p):
        values = p.tolist()
        state.best_so_far = p.numpy()
        log.append({"values": values, "size": math.hypot(*values)})
        margin = abs((p[:3] @ next(batches)).item() - 1)
        if margin > 5 or p[3].item() > 3:
            return 0.0
        return (p[:3][p.numpy()[:3] > 0] ** 2).sum() + p[np.argsort(p.numpy())[0]] + p[3].detach()

    assert_allclose([grad(f)(np.arange(4.0)), grad(f)(np.full(4, 3.0))], [[1, 2, 4, 0], [0, 0, 0, 0]])
    assert len(log) == 2


class Model:
    def set(self, values):
        self.values = values


def collected(x):
    terms = []
    for value in x.tolist():
        terms.append(value**2)
    return sum(terms)


def filled(x):
    out = np.zeros(3)
    out.flat[1] = x[0].item()
    return out.sum()


def stored(x, model=Model()):  # noqa: B008
    model.set(values=x.numpy())
    return model.values.sum()


@pytest.mark.parametrize(
    "f",
    [
        collected,
        stored,
        filled,
        lambda x: np.mean((x.numpy() - 0.01) ** 2),
        lambda x: (x[0].item() * 1e-9 + 1e-9) ** 2,
        lambda x: (next(BATCHES)[:2] @ x[:2] + x[2].item() - 1) ** 2,
    ],
)
def test_a_cut_is_found_by_any_way_back_and_however_small(f):
    with pytest.raises(TypeError, match="taken out of the graph"):
        grad(f)(np.zeros(3, np.float32))


def test_a_shift_is_no_cut_even_beside_an_unused_element():
    model = Model()

    def f(x):
        model.set(top := x.max().item())
        return np.log(np.exp(x[:2] - top).sum()) + top

    assert_allclose(grad(f)(X), [*np.exp(X[:2]) / np.exp(X[:2]).sum(), 0])
    assert model.values == X.max()


def test_a_print_costs_no_further_run_and_a_step_is_no_cut(capsys):
    def f(x):
        print(f"{x:.0f}", x.tolist())
        return np.round(x * 100).sum()

    assert not grad(f)(np.linspace(0, 1, 5)).any()
    assert capsys.readouterr().out.count("\n") == 1


def cubed_if_plain(x):
    return np.sum(x**3) if type(x) is np.ndarray or type(x) in (int, float) else np.sum(x)


def test_type_answers_as_for_the_plain_value_under_adapt():
    x, f = np.array([1.0, 2.0]), adapt(cubed_if_plain)
    assert_allclose(grad(f)(x), [3, 12])
    assert_allclose(vmap(f)(np.stack([x, 2 * x])), [9, 72])
    assert_allclose(grad(f)(2.0), 12)


def test_a_cut_that_one_function_collects_and_another_reads_raises():
    terms = []

    def collect(x):
        terms.append(np.sum(x**2).item())

    def f(x):
        collect(x)
        return terms[-1]

    with pytest.raises(TypeError, match="taken out of the graph"):
        grad(f)(np.ones(2))


def test_an_error_after_a_product_with_a_frame_gives_the_fix():
    frame = pd.DataFrame({"a": [1.0, 2], "b": [2.0, 5]})
    with pytest.raises(TypeError, match=r"frame\.to_numpy\(\) @ w"):
        grad(lambda w: np.mean((frame @ w - 1) ** 2))(np.ones(2))
