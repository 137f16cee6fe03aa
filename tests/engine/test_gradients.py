"""Writes can't corrupt a graph, gradients can't leak away, `.grad` is the user's, and the unused sends back 0."""

import copy
import itertools
import math

import numpy as np
import pytest
from helpers import Memory, gradient, leaf
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, gradcheck, hessian, hvp, jacobian, jit, jvp, no_grad, vjp

# Large arrays share their snapshots, and small ones don't.
both_sizes = pytest.mark.parametrize("size", [3, 5000])

# Writes can't corrupt a graph


def subtract_in_place(t):
    with no_grad():
        t -= np.ones(t.shape)


def assign_unrecorded(t):
    with no_grad():
        t[1:] = 0


def write_through_a_view(t):
    with no_grad():
        t[::-1].T[...] = 0


def subtract_from_data(t):
    t.data -= 1


WRITES = {
    "data[...] = a": lambda t: t.data.fill(0),
    "data -= a": subtract_from_data,
    "data = a": lambda t: setattr(t, "data", np.zeros(t.shape)),
    "a view's data": lambda t: t.reshape(1, -1).data.fill(0),
    "t -= a": subtract_in_place,
    "t[i] = a": assign_unrecorded,
    "view[i] = a": write_through_a_view,
}


@both_sizes
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("data_is_held", [False, True])
def test_a_write_to_an_input_or_a_result_takes_effect_and_leaves_the_gradient(size, write, data_is_held):
    start = np.linspace(1, 2, size)
    x = leaf(start)
    handles = [x.data] if data_is_held else []
    y = np.exp(x * x)
    handles += [y.data] if data_is_held else []
    loss = np.sum(y * y[::-1][::-1])
    for t in (x, y):
        before = t.numpy()
        WRITES[write](t)
        assert (t.numpy() != before)[1:].all()
    loss.backward()
    assert_allclose(x.grad, 4 * start * np.exp(2 * start**2))
    for handle, t in zip(handles, (x, y), strict=False):
        assert_array_equal(handle, t.numpy())


HANDLES = {
    "data": lambda x: x.data,
    "a slice of data": lambda x: x.data[::-1],
    "a memoryview": lambda x: memoryview(x.data),
    "numpy()": lambda x: x.numpy(),
    "asarray": np.asarray,
    "a view's data": lambda x: x[:].data,
    "a detached twin's data": lambda x: x.detach().data,
    "a copy's data": lambda x: copy.copy(x).data,
    "a new Tensor's data": lambda x: Tensor(x).data,
}


@both_sizes
@pytest.mark.parametrize("taken_before", [0, 1, 2])
def test_no_pair_of_handles_reaches_a_graph(size, taken_before):
    for pair in itertools.product(HANDLES, repeat=2):
        x, w = Tensor(np.ones(size)), leaf(1.0)
        handles = [HANDLES[name](x) for name in pair[:taken_before]]
        loss = np.sum(w * x)
        handles += [HANDLES[name](x) for name in pair[taken_before:]]
        for handle in handles:
            np.asarray(handle)[...] = 0
        loss.backward()
        assert w.grad == size, pair


@both_sizes
def test_a_twin_detached_before_data_was_read_does_not_reach_a_graph(size):
    x, w = Tensor(np.ones(size)), leaf(1.0)
    twin = x.detach()
    handles = x.data, twin.data
    loss = np.sum(w * x)
    handles[1][...] = 0
    loss.backward()
    assert w.grad == size


@both_sizes
def test_a_write_to_the_source_array_or_a_raw_operand(size):
    source, base, listed = np.full(size, 2.0), np.full((size, 2), 3.0), [5.0] * size
    read_only = base[:, 0]
    read_only.flags.writeable = False
    x = leaf(source)
    loss = np.sum(x * x) + read_only @ x + np.sum(x * listed)
    source[:], base[:], listed[0] = 0, 0, 0
    loss.backward()
    assert_array_equal(x.grad, 4 + 3 + 5)
    assert_array_equal(x.data, 2)


@both_sizes
def test_each_use_of_a_changing_raw_operand_sees_its_own_values(size):
    x, buffer, loss = leaf(np.ones(size)), np.zeros(size), 0
    for value in (1, 10, 100):
        buffer[1] = value
        loss = loss + buffer @ x
    loss.backward()
    assert x.grad[1] == 111


@pytest.mark.parametrize("kind", [np.array, list, Tensor])
@pytest.mark.parametrize(
    ("index", "use", "expected"),
    [
        ([0, 0, 2], lambda x, i: x[i], [2, 0, 1]),
        ([0, 0, 2], lambda x, i: x[None][0, i], [2, 0, 1]),
        ([0, 0, 2], np.take, [2, 0, 1]),
        ([False, True, True], lambda x, i: x[i], [0, 1, 1]),
        ([False, True, True], lambda x, i: np.where(i, x, 0), [0, 1, 1]),
    ],
)
def test_a_write_to_an_index(kind, index, use, expected):
    x, index = leaf([1, 2, 3]), kind(index)
    loss = use(x, index).sum()
    index[0] = 1
    loss.backward()
    assert_array_equal(x.grad, expected)


@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adam])
def test_an_optimiser_step_between_forward_and_backward(optimizer):
    p = nn.Parameter([1.0, 2.0])
    loss = np.sum(p**3)
    p.grad = np.ones(2)
    optimizer([p], lr=0.5).step()
    p.grad = None
    loss.backward()
    assert_allclose(p.data, [0.5, 1.5])
    assert_allclose(p.grad, [3, 12])


@pytest.mark.parametrize("style", ["data -=", "data[...] =", "no_grad", "held data"])
def test_each_way_to_update_trains(style):
    p = original = leaf([4.0, -8.0])
    held = p.data if style == "held data" else None
    for _ in range(2):
        p.grad = None
        np.sum(p * p).backward()
        if style == "data -=":
            p.data -= 0.25 * p.grad
        elif style == "data[...] =":
            p.data[...] = p.data - 0.25 * p.grad
        elif style == "held data":
            held -= 0.25 * p.grad
        else:
            with no_grad():
                p -= 0.25 * p.grad
    assert p is original and p.requires_grad
    assert (p.tolist(), p.grad.tolist()) == ([1, -2], [4, -8])


@pytest.mark.parametrize(
    "step",
    [
        lambda raw, x, h: raw @ h,
        lambda raw, x, h: raw.T @ h,
        lambda raw, x, h: x.data @ h,
        lambda raw, x, h: x @ h + x.data[0, 0],
        lambda raw, x, h: x.T @ h + x.data.sum(),
    ],
)
def test_an_unchanged_array_is_stored_once(step):
    raw = np.eye(400)
    raw[0, 1] = np.nan
    x, h = leaf(raw), leaf(np.ones(400))
    with Memory() as memory:
        for _ in range(20):
            h = step(raw, x, h)
    assert memory.peak < 2 * raw.nbytes


# Gradients can't leak away


def assign_to_array(t, index):
    np.zeros(2)[index] = t[index]


def add_to_array(t):
    array = np.zeros(2)
    array += t


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(
    ("leak", "named"),
    [
        (np.asarray, r"np\.stack"),
        (lambda t: np.array([t, t]), r"np\.stack"),
        (lambda t: np.array([t[0], t[1]], dtype=object), r"np\.stack"),
        (lambda t: Tensor([t, t]), r"np\.stack"),
        (lambda t: t * [t[0], t[1]], r"np\.stack"),
        (lambda t: np.float64(t[0]), r"\.item\(\)"),
        (lambda t: float(t[0]), r"\.item\(\)"),
        (lambda t: math.exp(t[0]), r"np\.exp"),
        (lambda t: assign_to_array(t, slice(None)), "zeros_like"),
        (add_to_array, "zeros_like"),
        (lambda t: np.exp(t, out=np.zeros(2)), "out="),
        (lambda t: np.copyto(np.zeros(2), t), r"np\.copyto"),
        (lambda t: np.add.at(np.zeros(2), [0, 0], t), r"np\.add\.at"),
        (np.unique, r"np\.unique.*primitive"),
        (np.spacing, r"np\.spacing.*primitive"),
        (lambda t: np.sum(t, out=np.zeros(())), r"np\.sum with out=.*primitive"),
        (lambda t: np.exp(t, where=[True, False]), r"np\.exp with where=.*primitive"),
        (lambda t: Tensor([1, 2]).fill(t[0]), "dtype=float"),
    ],
)
def test_a_leak_raises_and_names_the_fix(leak, named, computed):
    t = leaf([1, 2])
    with pytest.raises(TypeError, match=named):
        leak(t * 2 if computed else t)


def test_an_element_of_an_array_refuses_a_tensor():
    with pytest.raises((TypeError, ValueError)) as caught:  # NumPy puts its own error in front of ours
        assign_to_array(leaf([1, 2]), 0)
    assert "zeros_like" in str(caught.value.__cause__ or caught.value)


def test_a_view_of_a_constant_stops_converting_once_its_base_needs_a_gradient():
    for convert in (np.asarray, Tensor):
        base = Tensor([0.0, 0.0])
        view = base[:1]
        base[0] = leaf(1.0)
        with pytest.raises(TypeError, match="lose the gradient"):
            convert(view)


def test_constants_convert_freely():
    t = leaf([1, 2]).detach()
    assert np.array([t, t]).tolist() == [[1, 2], [1, 2]]
    assert math.exp(t[0]) == math.e
    assert_allclose(np.fft.fft(t), [3, -1])


def test_float_works_under_no_grad_and_after_backward():
    x = leaf(3.0)
    loss, other = x * x, x * 2
    with no_grad():
        assert float(loss) == 9
    loss.backward()
    assert float(loss) == 9
    for unfinished in (x, other, loss * 2):
        with pytest.raises(TypeError, match="item"):
            float(unfinished)


def test_printing_formats_and_comparisons_always_work():
    loss, row = leaf(1.5) * 2, leaf([1, 2])
    assert f"{loss:.2f} {loss:>6.1e} {row:.1f}" == "3.00 3.0e+00 [1.0, 2.0]"
    assert str(loss) == f"{loss}" == repr(loss)
    assert loss > 2 and np.float64(2) < loss and loss == 3 and loss != row[0] and max(row) == 2 and 2 in row
    assert type(row > 1) is np.ndarray and (np.ones(2) < row).tolist() == [False, True]
    assert not np.any(row == None) and not np.any(row == "text")  # noqa: E711


# .grad is the user's


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (1,), (0, 2), (2, 3)])
@pytest.mark.parametrize(
    "f",
    [lambda x, y: x + y, lambda x, y: (x + y).T.sum(), lambda x, y: np.stack([x, y]), lambda x, y: x * np.ones(1) + y],
)
def test_grad_has_the_shape_and_dtype_is_writable_and_shares_nothing(dtype, shape, f):
    x, y = leaf(np.ones(shape, dtype)), leaf(np.ones(shape, dtype))
    out = f(x, y)
    seed = np.ones(out.shape, out.dtype)
    for passes in (1, 2):
        out.backward(seed)
        for t in (x, y, out):
            assert type(t.grad) is np.ndarray and t.grad.flags.writeable
            assert (t.grad.shape, t.grad.dtype) == (t.shape, t.dtype)
        assert_array_equal(x.grad, passes)
        arrays = [x.grad, y.grad, out.grad, seed, x.data, y.data, out.data]
        assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


def test_leaves_accumulate_onto_what_the_user_left():
    x, mine = leaf([1, 2]), np.array([10.0, 20.0])
    assert x.grad is None
    x.grad = mine
    x.sum().backward()
    x.grad *= 2
    x.grad[0] = 0
    (x * x).sum().backward()
    assert (x.grad.tolist(), mine.tolist()) == ([2, 46], [10, 20])


def test_a_held_intermediate_gets_its_grad_and_a_constant_gets_none():
    x, constant = leaf([1, 2]), Tensor([3.0, 3.0])
    hidden = x * constant
    part = hidden[1:]
    loss = hidden.sum() + (part * part).sum()
    loss.backward()
    assert (hidden.grad.tolist(), part.grad.tolist(), loss.grad, constant.grad) == ([1, 13], [12], 1, None)


# What isn't used contributes nothing


def overwritten(x):
    y = np.sqrt(x)
    y[x <= 0] = 0
    return y


MASKED_ROOTS = {
    "where": lambda x: np.where(x > 0, np.sqrt(x), 0),
    "where, other branch": lambda x: np.where(x <= 0, 0, np.exp(np.log(x) / 2)),
    "mask": lambda x: np.sqrt(x)[x > 0],
    "slice": lambda x: (x**0.5)[2:],
    "integer": lambda x: (x / np.sqrt(x))[2],
    "list": lambda x: np.sqrt(x)[[2]],
    "two uses": lambda x: (lambda y: y[2] / 2 + y[-1] / 2)(np.sqrt(x)),
    "moved about": lambda x: np.stack([np.log(x), np.sqrt(x)]).T.reshape(-1)[5],
    "broadcast": lambda x: (np.sqrt(x) * np.ones((2, 1)))[0, 2],
    "overwritten": overwritten,
    "maximum first": lambda x: np.sqrt(np.maximum(x - 1e-300, 0)),
}


@pytest.mark.parametrize("name", MASKED_ROOTS)
@np.errstate(all="ignore")
def test_unused_elements_send_back_exactly_zero_to_any_order(name):
    def f(x):
        return MASKED_ROOTS[name](x).sum()

    x, ones = np.array([-1.0, 0.0, 4.0]), np.ones(3)
    assert_allclose(gradient(f, x), [0, 0, 1 / 4])
    assert_allclose(grad(f)(x), [0, 0, 1 / 4])
    assert_allclose(jvp(f, (x,), (ones,))[1], 1 / 4)
    assert_allclose(hvp(f, x, ones), [0, 0, -1 / 32])
    assert_allclose(hessian(f)(x), np.diag([0, 0, -1 / 32]))


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_masked_missing_targets(missing):
    inputs, targets = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1, missing])
    known = np.isfinite(targets)
    assert_array_equal(gradient(lambda w: ((inputs @ w - targets) ** 2)[known], [1, 1]), [4, 8])
    assert_array_equal(gradient(lambda w: np.where(known, (inputs @ w - targets) ** 2, 0), [1, 1]), [4, 8])
    assert_array_equal(gradient(lambda scale: np.where(known, scale * targets, 0), 2), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_an_overflowed_exp_passes_zero_on(dtype):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    assert_array_equal(gradient(sigmoid, np.array([-800, 0, 800], dtype)), [0, 0.25, 0])
    assert grad(grad(sigmoid))(dtype(-800)) == 0
    assert gradient(np.exp, dtype(800)) == np.inf


@np.errstate(all="ignore")
def test_a_true_zero_times_infinity_stays_nan():
    assert np.isnan(gradient(lambda x: np.cos(np.sqrt(x)), 0))
    assert_array_equal(gradient(lambda x: np.cos(np.sqrt(x))[:1], [0, 0]), [np.nan, 0])
    assert np.isnan(gradient(lambda x: np.sqrt(x)[0] + np.sqrt(x), [1, -1])[1])
    assert_array_equal(jacobian(np.sqrt)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


def test_a_gradient_that_happens_to_be_zero_still_has_a_slope():
    assert hessian(lambda x: (3 * x - 3) ** 2)(1.0) == 18
    assert hessian(lambda x: np.where(x > 0, np.exp(x - 1) - 1, 0) ** 2)(1.0) == 2


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.abs, [-1, 0, 1], [-1, 0, 1]),
        (nn.relu, [-1, 0, 1], [0, 0, 1]),
        (lambda x: np.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
        (lambda x: np.minimum(x, x), [1], [1]),
        (np.max, [2, 1, 2], [0.5, 0, 0.5]),
        (lambda x: x.min(axis=-1), [[1, 1], [1, 2]], [[0.5, 0.5], [1, 0]]),
        (lambda x: np.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (np.linalg.norm, [0, 0], [0, 0]),
        (np.std, [3, 3], [0, 0]),
    ],
)
def test_kinks(f, x, expected):
    assert_array_equal(gradient(f, x), expected)


def padded_attention(x):
    is_real = np.array([True, True, False])
    scores = x @ x.T + np.where(is_real[:, None] & is_real, 0, -np.inf)
    return nn.LayerNorm(2, eps=0.5)(nn.Linear(2, 2, rng=0)(nn.softmax(scores) @ x))[:2] ** 3


def left_to_right(x):
    alpha, moves = x[:, 0] + np.log([1, 0, 0]), np.log(np.eye(3) + np.eye(3, k=1))
    return nn.logsumexp(nn.logsumexp(alpha[:, None] + moves, axis=0) + x[:, 1])


SPOILED = np.array([[0], [0], [np.nan]])


@pytest.mark.parametrize(
    "f",
    [
        padded_attention,
        left_to_right,
        *[lambda x, f=f: f(x + SPOILED, axis=1)[:2] for f in (np.prod, np.std, np.var, np.cumprod, nn.log_softmax)],
        lambda x: np.einsum("ij,kj->ik", x + SPOILED, x[:2])[:2],
        lambda x: np.linalg.det((x + SPOILED)[:, :, None] * x[0] + np.eye(2))[:2],
        lambda x: np.sqrt(nn.relu(x - 0.5)),
        lambda x: np.sqrt(nn.Dropout(0.5, rng=0)(x)),
    ],
)
@np.errstate(all="ignore")
def test_unused_rows_send_back_zero_to_second_order(f):
    x = np.array([[0.3, 0.9], [0.7, 0.2], [0.4, 0.8]])
    assert gradcheck(f, x) and gradcheck(grad(lambda x: np.sum(f(x) ** 2)), x)


@np.errstate(all="ignore")
def test_a_zero_tangent_or_cotangent_meets_no_infinite_slope():
    x, v = np.array([0.0, 4.0]), np.array([0.0, 1.0])
    assert_array_equal([jvp(np.sqrt, (x,), (v,))[1], vjp(np.sqrt, x)[1](v)[0]], [[0, 0.25]] * 2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.broadcast_to(x, (50_000, 2)),
        lambda x: np.ones((50_000, 1, 2), x.dtype) * x[None],
        lambda x: x[np.arange(100_000) % 2],
        lambda x: np.cumsum(np.concatenate([x[None], np.zeros((49_999, 2), x.dtype)]), 0),
    ],
)
def test_long_sums_of_narrow_gradients_do_not_drift(f, dtype):
    out, pullback = vjp(f, np.zeros(2, dtype))
    assert_allclose(pullback(np.full_like(out, 0.1))[0], 50_000 * float(dtype(0.1)), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_masked_logit_gets_nothing_beside_a_row_of_padding():
    mask, s = np.array([[0, 0, -np.inf], [-np.inf] * 3]), np.array([[1.0, 2, 3]] * 2)
    share = 1 / (1 + np.exp(-1))

    def f(s):
        return nn.log_softmax(s + mask)[0, 0]

    assert_allclose(grad(f)(s), [[share, -share, 0], [0, 0, 0]])
    assert not hessian(f)(s)[0, 2].any()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_impossible_states_may_be_handled_by_hand():
    moves = np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])

    def likelihood(scores, emissions):
        log_moves, alpha = np.log(nn.softmax(scores + np.log(moves))), np.log([1.0, 0, 0])
        for row in emissions:
            alpha = np.log(np.exp(alpha[:, None] + log_moves).sum(0)) + row
        return nn.logsumexp(alpha)

    assert gradcheck(likelihood, *np.random.default_rng(0).normal(size=(2, 3, 3)))
    assert np.isnan(grad(lambda x: np.exp(np.log(x)))(0.0))  # 0 would be wrong


def test_a_comparison_settles_the_side_of_a_tie():
    def sigmoid(z):
        return np.where(z >= 0, 1 / (1 + np.exp(-abs(z))), 1 - 1 / (1 + np.exp(-abs(z))))

    assert_allclose(hessian(lambda z: sigmoid(z).sum() ** 2)(np.zeros(4)), 0.125)
    assert_allclose(hessian(lambda z: (np.where(z > 0, z, np.minimum(z, 0)) ** 2).sum())(np.zeros(6)), 2 * np.eye(6))


def with_sign(a, b):
    size = (a - b) * np.sign(a - b)
    return (a + b + size) / 2 + np.log1p(np.exp(-size))


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
@pytest.mark.parametrize(
    "logaddexp",
    [
        with_sign,
        lambda a, b: b + (1 + np.sign(b - a) * -1) / 2 * (a - b) + np.log1p(np.exp(-abs(a - b))),
        lambda a, b: np.where(a > b, a, b) + np.log1p(np.exp(-abs(a - b))),
        lambda a, b: np.where((b <= a) & (a < 9), a, b) + np.log1p(np.exp(np.minimum(a, b) - np.maximum(a, b))),
    ],
)
def test_a_sign_or_a_comparison_of_two_values_takes_the_same_side_as_the_other_ties(logaddexp, wrap):
    def curvature(f):
        return hessian(lambda x: (f(x[0], x[1]) ** 3).sum())

    x, derivative = np.ones((2, 6)), wrap(curvature(logaddexp))
    for _ in range(2):
        assert_allclose(derivative(x), curvature(np.logaddexp)(x), atol=1e-12)


@pytest.mark.parametrize(
    "f", [lambda r, s: 0.5 * r * r / s**2, lambda r, s: (r / s) ** 2 / 2, lambda r, s: -r * (r / (-2 * s * s))]
)
def test_the_square_of_a_multiple_of_a_length_is_smooth_at_zero(f):
    found = hessian(lambda x: f(np.linalg.norm(x[:2]), x[2]))(np.array([0, 0, 2.0]))
    assert_allclose(found, np.diag([0.25, 0.25, 0]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("size", "use"), [(2, lambda x: x), (2, lambda x: x[0]), (1, lambda x: x.sum()), (300, lambda x: x[1:])]
)
def test_a_narrow_gradient_does_not_drift_over_many_uses(size, use, dtype):
    x = Tensor(np.zeros(size, dtype), requires_grad=True)
    out = np.stack([use(x) * 1 for _ in range(6000)])
    out.backward(np.full(out.shape, 0.1))
    assert x.grad.dtype == dtype
    assert_allclose(x.grad.max(), 6000 * float(dtype(0.1)), rtol=max(1e-5, np.finfo(dtype).eps))


def test_narrow_tangents_contractions_and_variances_do_not_drift():
    b, ones = np.zeros(2, np.float16), np.ones((10_000, 2), np.float16)
    assert_array_equal(jvp(lambda b: (ones + b).sum(0), (b,), (b + 1,))[1], 10_000)
    assert_array_equal(grad(lambda b: np.einsum("ij,j->", ones, b))(b), 10_000)
    tenths = np.full((10**6, 2), 0.1, np.float32)
    for product in np.matmul, lambda a, x: np.einsum("ij,j->ij", a, x), lambda a, x: np.einsum("ij,j->i", a, x):
        assert_allclose(grad(lambda x, f=product: f(tenths, x).sum())(np.ones(2, np.float32)), 1e5, rtol=3e-4)
    x = Tensor(np.tile(np.float16([-0.5, 0.5]), 50_000), requires_grad=True)
    x.std().backward()
    assert (x.var().item(), x.std().dtype) == (0.25, np.float16)
    assert_allclose(x.grad[:2], [-1e-5, 1e-5], rtol=0.01)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: (np.copysign(abs(x), x) ** 2).sum(), [0, 0], [2, 2]),
        (lambda x: np.maximum(x[0] + 1, 1) ** 2 + np.minimum(x[0] + 1, 1) ** 2 + x[1], [0, 1e-14], [2, 0]),
        (lambda x: (np.linalg.norm(x.reshape(2, 2), axis=1)[:, None] ** 2).sum(), [0] * 4, [2] * 4),
        (lambda x: np.where(x > 0, x * x, np.where(x < 0, x * x, x**2)).sum() + (x >= 0).sum(), [0, 1], [2, 2]),
    ],
)
def test_more_curvatures_at_ties(f, x, expected):
    assert_allclose(hessian(f)(np.array(x, float)), np.diag(expected))


def test_a_sign_at_a_tie_is_as_free_as_any_other():
    def f(x):
        signs, mended = np.ones(2), np.sign(x)
        signs *= np.sign(x)
        mended[mended == 0] = 1
        return (signs * np.asarray(np.sign(x)) * mended * x**3).sum()

    assert_allclose(hessian(f)(np.array([0.0, 1])), [[0, 0], [0, 6]])
    w = leaf([0.0, 0.0])
    grad(lambda x: ((x * np.sign(x)) ** 2).sum())(w).sum().backward()
    assert_allclose(w.grad, 2)


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
@pytest.mark.parametrize(
    "product",
    [
        lambda x: (np.take_along_axis(x, np.argsort(x), -1) * np.sort(x)).sum(),
        lambda x: (x[x.argmax(0), np.arange(5)] * x.max(0) + x.min(0) ** 2).sum(),
        lambda x: (x * x).sum() + x.ravel()[x.argmax()] * x.max() - x.max() ** 2,
    ],
)
def test_an_index_from_a_ranking_takes_the_same_side_as_the_other_ties(product, wrap):
    derivative = wrap(hessian(product))
    for _ in range(2):
        found = derivative(np.zeros((2, 5))).reshape(10, 10)
        assert_allclose(found, 2 * np.eye(10))
