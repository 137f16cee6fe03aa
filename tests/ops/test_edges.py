"""Where derivatives are hard: zeros, ties, infinities, NaN, singular matrices and extreme scales."""

import inspect
import itertools

import numpy as np
import pytest
from numpy.linalg import cholesky, det, eigh, eigvalsh, norm, pinv, qr, slogdet, svd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from autograd import Tensor, grad, gradcheck, hessian, jacobian, jit, jvp
from autograd.engine.dispatch import FUNCTIONS, describe

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, from the forward pass

inf, nan = np.inf, np.nan
NAMES = {
    "np": np,
    "special": special,
    "inf": inf,
    "nan": nan,
    **{f.__name__: f for f in (det, eigh, eigvalsh, norm, svd)},
}
W = np.array([1.0, 10.0, 100.0, 1000.0])


def summed(expression):
    return lambda x: np.sum(eval(expression, {**NAMES, "x": x, "W": W}))


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def check_twice(f, *arrays):
    assert_allclose(f(*map(Tensor, arrays)).numpy(), f(*arrays), atol=1e-12, strict=True)
    assert gradcheck(f, *arrays, atol=1e-6)
    assert gradcheck(grad(lambda *xs: np.sum(np.sin(f(*xs)))), *arrays, atol=1e-5)


GRADIENTS = [
    # Kinks have slope 0.
    ("np.std(x)", [0.1, 0.1, 0.1], [0, 0, 0]),
    ("np.std(x, axis=1, ddof=1)", [[2, 2], [0, 2]], [[0, 0], [-(0.5**0.5), 0.5**0.5]]),
    ("np.std(x, where=[True, True, False])", [2, 2, nan], [0, 0, 0]),
    ("np.hypot(x[0], x[1])", [[0, 3], [0, 4]], [[0, 0.6], [0, 0.8]]),
    ("norm(x, 0.5)", [0, 4], [0, 1]),
    ("norm(x, 1.5)", [0, -4], [0, -1]),
    ("norm(x, 0)", [0, -4], [0, 0]),
    *[(f"norm(x, {order})", [0, 0], [0, 0]) for order in (None, 1, 2, 3, 0.5, -1, inf, -inf)],
    *[(f"norm(x, {order!r})", np.zeros((2, 3)), np.zeros((2, 3))) for order in ("fro", "nuc", 1, -1, 2, -2, inf)],
    ("x * np.heaviside(x, 0.5) + np.heaviside([0, 0, 1], x)", [-1, 0, 2], [1, 1.5, 1]),
    # Ties share.
    ("np.sort(x) * W", [2, 1, 2, 3], [55, 1, 55, 1000]),
    ("np.sort(x, axis=0)[0]", [[1, 1], [1, 2]], [[0.5, 1], [0.5, 0]]),
    ("np.partition(x, 1)[1]", [2, 1, 2, 3], [0.5, 0, 0.5, 0]),
    ("np.median(x)", [2, 1, 2, 2, 3], [1 / 3, 0, 1 / 3, 1 / 3, 0]),
    ("np.median(x)", [1, 1, 2, 3], [0.25, 0.25, 0.5, 0]),
    ("np.ptp(x)", [1, 3, 3, 2], [-1, 0.5, 0.5, 0]),
    ("np.ptp(x)", [1, 1], [0, 0]),
    ("norm(x, inf)", [-3, 3, 1], [-0.5, 0.5, 0]),
    ("np.fmax(x, 1) + 10 * np.fmin(1, x)", [0, 1, 2], [10, 5.5, 1]),
    ("np.clip(np.arange(3.0), x[0], x[1])", [1, 2], [1, 0]),
    ("np.clip(0.0, x[0], x[1])", [2, 1], [0, 1]),
    # What is skipped gets 0, and passes 0 on.
    ("np.nansum(x * x)", [nan, 3], [0, 6]),
    ("np.nanmean(np.sqrt(x))", [-1, 1, 4], [0, 0.25, 0.125]),
    ("np.nansum(np.nanmean(x, axis=1))", [[nan, nan], [1, nan]], [[0, 0], [1, 0]]),
    ("np.fmax(np.sqrt(x), 1)", [-1, 4], [0, 0.25]),
    ("np.fmin(x, nan)", [1.0], [1]),
    ("np.nan_to_num(1 / x, posinf=5)", [0, nan, 2], [0, 0, -0.25]),
    ("np.select([x > 1, x < -1], [np.log(x), np.sqrt(-x)])", [2, 0, -4], [0.5, 0, -0.25]),
    ("np.sort(np.sqrt(x))[0]", [-1, 4, 9], [0, 0.25, 0]),
    ("np.median(np.sqrt(x))", [0, 4, 9], [0, 0.25, 0]),
    ("np.max(np.sqrt(x), axis=1)[1]", [[-1, 1], [0, 4]], [[0, 0], [0, 0.25]]),
    ("np.sqrt(np.max(x))", [-1, 0], [0, inf]),
    ("np.tril(np.log(x))", [[1, 0], [2, 4]], [[1, 0], [0.5, 0.25]]),
    ("np.einsum('ii', np.log(x))", [[1, 0], [0, 4]], [[1, 0], [0, 0.25]]),
    ("np.cumsum(np.sqrt(x))[0]", [4, -1], [0.25, 0]),
    ("np.roll(np.tile(np.sqrt(x), 2), 1)[1]", [4, 0], [0.25, 0]),
    ("np.pad(np.sqrt(x), 1, 'edge')[:2]", [4, 0], [0.5, 0]),
    ("np.lib.stride_tricks.sliding_window_view(np.sqrt(x), 2)[0]", [1, 4, 0], [0.5, 0.25, 0]),
    # A NaN that is passed on is not hidden.
    ("np.maximum(np.sqrt(x), 1)", [-1, 4], [nan, 0.25]),
    ("np.clip(np.sqrt(x), 0, 3)", [-1, 4], [nan, 0.25]),
    # Infinities and saturation.
    ("np.logaddexp(x, -inf)", [0.0], [1]),
    ("np.logaddexp(x[0], x[1])", [1e18, 1e18], [0.5, 0.5]),
    ("np.logaddexp2(np.logaddexp2(x[0], x[1]), x[2])", [-inf, -inf, 1], [0, 0, 1]),
    *[(f"1 / (1 + {big})", [-2000.0], [0]) for big in ("2 ** -x", "np.exp2(-x)", "np.expm1(-x)", "np.cosh(x)")],
    ("special.expit(x) + special.erf(x)", [-900, 900], [0, 0]),
    ("x ** np.array([0, 1], np.uint8)", [20, 0], [0, 1]),
    ("np.array([3], np.int8) ** x", [2.0], [9 * np.log(3)]),
    # Degenerate matrices.
    ("det(x)", np.zeros((3, 3)), np.zeros((3, 3))),
    ("det(x)", [[0.0]], [[1]]),
    ("det(x)", [[[1, 2], [3, 4]], [[1, 2], [2, 4]]], [[[4, -3], [-2, 1]], [[4, -2], [-2, 1]]]),
    ("eigvalsh(x) ** 2", np.eye(3), 2 * np.eye(3)),
    ("svd(x)[1] ** 2", np.eye(4, 2), 2 * np.eye(4, 2)),
    ("svd(x, compute_uv=False) ** 2", np.ones((2, 3)), 2 * np.ones((2, 3))),
    ("norm(x, 'nuc')", np.eye(3), np.eye(3)),
    ("norm(x, 2)", np.eye(2), np.eye(2) / 2),
]

HESSIANS = [
    ("np.prod(x)", [0, 0, 3], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
    ("np.prod(x)", [0, 2, 3], [[0, 3, 2], [3, 0, 0], [2, 0, 0]]),
    ("np.cumprod(x)", [0, 0, 3], [[0, 4, 0], [4, 0, 0], [0, 0, 0]]),
    ("x ** np.arange(3)", [0, 0, 0], np.diag([0, 0, 2])),
    ("x[0] ** x[1]", [0, 2], [[2, 0], [0, 0]]),
    ("np.polyval([5, 3, 2, 1], x)", 0, 6),
    ("np.sinc(x)", [0, 1e-9], -(np.pi**2) / 3 * np.eye(2)),
    ("np.logaddexp(x, 0)", [0, -900, 900, -inf], np.diag([0.25, 0, 0, 0])),
    ("1 / (1 + np.exp(-x))", [-800, 800], np.zeros((2, 2))),
    ("np.where(x > 0, np.sqrt(x), x * x)", [-1, 4], np.diag([2, -1 / 32])),
    ("np.nanmean(x * x)", [nan, 1, 2], np.diag([0, 1, 1])),
    ("np.var(x)", [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
    ("norm(x)", [0, 2], [[0.5, 0], [0, 0]]),
    ("norm(x) + np.std(x) + np.hypot(*x)", [0, 0], np.full((2, 2), nan)),
    ("norm(x) * norm(x) + 0 * x[0]", [1, 0], 2 * np.eye(2)),
    ("(lambda r: r * r + r**3)(norm(x))", [0, 0], 2 * np.eye(2)),
    ("np.exp(-norm(x[:, None, None] - x[:, None], axis=-1))", [0, 1], 2 / np.e * np.array([[1, -1], [-1, 1]])),
    ("np.clip(x, 0, None) * np.clip(x, None, 0) + abs(x) * abs(x)", [0, 0], 2 * np.eye(2)),
    ("np.max(x) ** 2 + np.median(x) ** 2 + np.min(x) ** 2", [1, 1, 1], 2 * np.eye(3)),
    ("np.max(x) + np.log(np.exp(x - np.max(x)).sum())", [0, 0], [[0.25, -0.25], [-0.25, 0.25]]),
    ("det(x.reshape(2, 2))", [0, 0, 0, 0], np.fliplr(np.diag([1, -1, -1, 1]))),
    ("eigvalsh(x.reshape(2, 2)) + eigh(x.reshape(2, 2))[0]", [1, 0, 0, 1], np.zeros((4, 4))),
]


@pytest.mark.parametrize(("expression", "x", "expected"), GRADIENTS, ids=[case[0] for case in GRADIENTS])
def test_gradient(expression, x, expected):
    x, f = np.array(x, float), summed(expression)
    assert_allclose(f(Tensor(x)).numpy(), f(x), atol=1e-14)
    assert_allclose(grad(f)(x), expected, atol=1e-14)
    recorded = grad(f)(Tensor(x, requires_grad=True))  # the rules run on Tensors, without their short cuts
    assert_allclose(recorded.tolist(), expected, atol=1e-14)


@pytest.mark.parametrize(("expression", "x", "expected"), HESSIANS, ids=[case[0] for case in HESSIANS])
def test_hessian(expression, x, expected):
    f, x = summed(expression), np.array(x, float)
    for second in (hessian(f), jacobian(grad(f)), jit(hessian(f))):
        second(x + 0.25)
        for _ in range(2):
            assert_allclose(second(x), expected, atol=1e-14)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-200), ("f8", 1e200)])
@pytest.mark.parametrize(
    ("expression", "degree"),
    [
        ("np.hypot(*x)", 1),
        ("np.arctan2(*x)", 0),
        ("norm(x)", 1),
        ("norm(x, 3)", 1),
        ("norm(x, -2)", 1),
        ("np.std(x)", 1),
    ],
)
def test_squares_that_would_overflow(expression, degree, dtype, scale):
    x, slope = np.array([3, 4], dtype), grad(summed(expression))
    assert_allclose(slope(x * scale), slope(x) * scale ** (degree - 1), rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.arcsinh, -1e200, 1e-200),
        (np.arccosh, 1e200, 1e-200),
        (np.expm1, -50.0, np.exp(-50)),
        (special.expit, 50.0, np.exp(-50)),
        (np.sinc, 1e-9, -1e-9 * np.pi**2 / 3),
        (np.prod, [1e-200, 1e-200, 2], [2e-200, 2e-200, 0]),
        (det, np.diag([1e-200, 1e-200]), np.diag([1e-200, 1e-200])),
    ],
)
def test_tiny_gradients_keep_their_digits(f, x, expected):
    assert_allclose(grad(f)(np.array(x)), expected, rtol=1e-12)


def test_higher_derivatives_of_sinc_on_both_sides_of_its_series():
    third = grad(lambda x: np.trace(hessian(summed("np.sinc(x)"))(x)))
    assert gradcheck(third, np.array([0, 0.1, 0.31, 0.33, 1, -2.7]))
    assert_allclose(grad(grad(grad(grad(np.sinc))))(0.0), np.pi**4 / 5)


@pytest.mark.parametrize("zeros", [[0], [3], [1, 2], [0, 4, 5], range(6)])
@pytest.mark.parametrize("f", [np.prod, np.cumprod, lambda x: np.prod(x.reshape(3, 1, 2), (-1, 1))])
def test_products_with_zeros(f, zeros):
    x = normal(6)
    x[list(zeros)] = 0
    check_twice(f, x)


@pytest.mark.parametrize("rank", range(5))
def test_det_of_every_rank(rank):
    a = normal(4, 4)
    a = a[:, :rank] @ a[:rank]
    check_twice(det, np.stack([a, a + np.eye(4)]))
    assert gradcheck(hessian(det), a[:3, :3], atol=1e-6)


def test_det_hessian_does_not_depend_on_the_scale():
    a = np.arange(9.0).reshape(3, 3)
    assert_allclose(hessian(det)(a * 1e12) / 1e12, hessian(det)(a), atol=1e-12)


@pytest.mark.parametrize(
    ("f", "unread"),
    [
        (cholesky, np.triu),
        (lambda a: cholesky(a, upper=True), np.tril),
        (eigvalsh, np.triu),
        (lambda a: eigvalsh(a, "U"), np.tril),
        (lambda a: eigh(a, UPLO="U")[1] ** 2, np.tril),
        (lambda a: pinv(a, hermitian=True), np.triu),
        (lambda a: svd(a, hermitian=True)[1], np.triu),
    ],
)
def test_only_one_triangle_is_read(f, unread):
    a = normal(3, 3) + np.diag([4, 6, 9])
    check_twice(f, a)
    assert not np.any(jacobian(f)(a) * unread(1 - np.eye(3)))


def test_a_distinct_eigenvector_beside_repeated_ones():
    q = qr(normal(3, 3)).Q
    a = q @ np.diag([1.0, 1.0, 3.0]) @ q.T
    assert gradcheck(lambda a: eigh(a).eigenvectors[:, -1] ** 2, a)
    assert gradcheck(lambda a: svd(a).Vh[0] ** 2, a)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (grad(lambda a: eigh(a)[1][0, 0]), np.eye(2)),
        (grad(lambda a: svd(a)[0][0, 0]), np.eye(2)),
        (grad(lambda a: svd(a)[0][0, -1]), normal(4, 2)),
        (grad(lambda a: qr(a, "complete")[0][0, -1]), normal(4, 2)),
        (hessian(summed("eigvalsh(x) ** 2")), np.eye(2)),
        (hessian(summed("eigh(x)[0] ** 2")), np.eye(2)),
        (hessian(summed("svd(x)[1] ** 2")), np.eye(2)),
    ],
)
def test_what_needs_an_arbitrary_vector_is_nan_and_not_made_up(f, a):
    assert np.isnan(f(a)).any()


def test_jvp_of_repeated_eigenvalues():
    assert_allclose(jvp(summed("eigvalsh(x) ** 2"), (np.eye(2),), (np.ones((2, 2)),))[1], 4)


@pytest.mark.parametrize("f", [slogdet, qr])
def test_no_gradient_at_a_singular_matrix_is_an_error(f):
    with pytest.raises(np.linalg.LinAlgError, match=f"{f.__name__} has no gradient at a singular matrix"):
        grad(lambda a: f(a)[1].sum())(np.zeros((2, 2)))


def test_null_vectors():
    check_twice(lambda a: svd(a).Vh[-1] ** 2, normal(2, 3))
    check_twice(lambda a: qr(a, "complete").Q[:, -1] ** 2, normal(3, 2))
    assert gradcheck(lambda a: svd(a).Vh[-1] ** 2, normal(5, 2) @ normal(2, 3))  # points in a plane


def test_pinv_of_low_rank():
    check_twice(pinv, np.eye(3, 2))
    check_twice(lambda u, v: pinv(u @ v, 1e-10), normal(4, 2), normal(2, 3))
    check_twice(lambda a: pinv(a, rtol=0.3), np.diag([5.0, 3.0, 0.5]) + normal(3, 3) / 10)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("iij,jk->ki", [(2, 2, 3), (3, 2)]),
        ("i...i", [(2, 3, 2)]),
        ("...ij,...jk", [(2, 1, 2, 3), (3, 3, 1)]),
        ("a...,...a->...", [(2, 3), (2, 1, 2)]),
        ("ij,jk->ik", [(2, 1), (3, 2)]),
        ("ij,jk", [(2, 0), (0, 2)]),
        ("ab,bc,cd,da,->", [(2, 3), (3, 2), (2, 1), (1, 2), ()]),
        ("i,i,i->i", [(3,), (1,), (3,)]),
        ("b a, C -> a", [(2, 3), (2,)]),
        ("aB", [(2, 3)]),
    ],
)
def test_einsum(subscripts, shapes):
    check_twice(lambda *xs: np.einsum(subscripts, *xs), *[normal(*shape) for shape in shapes])


def test_einsum_with_sublists():
    check_twice(lambda a, b: np.einsum(a, [..., 30, 1], b, [1, 2]), normal(2, 2, 3), normal(3, 2))
    check_twice(lambda a: np.einsum(a, [0, 0], [0]), normal(2, 2))


def test_einsum_contracts_in_a_sensible_order():
    x = np.ones(200_000)  # the outer product of the first two would take 320 GB
    assert_array_equal(grad(lambda y: np.einsum("i,j,i,j", y, x, x, x))(x), np.full(x.size, x.size))


PADS = [
    *[{"mode": mode} for mode in "constant edge wrap reflect symmetric mean median maximum linear_ramp".split()],
    *[{"mode": mode, "reflect_type": "odd"} for mode in ("reflect", "symmetric")],
    {"constant_values": ((1, 2), (3, 4))},
    {"mode": "linear_ramp", "end_values": (1, -2)},
    {"mode": "minimum", "stat_length": (1, 2)},
]


@pytest.mark.parametrize("options", PADS, ids=str)
def test_pad(options):
    for rows, width in itertools.product((1, 2, 3), (0, 1, (7, 2), ((0, 9), (5, 0)))):
        x = normal(rows, 3)
        assert_allclose(np.pad(Tensor(x), width, **options).numpy(), np.pad(x, width, **options), atol=1e-13)
    check_twice(lambda x: np.pad(x, ((1, 3), (4, 0)), **options), normal(2, 3))


def test_values_of_options_get_gradients():
    check_twice(lambda x, c: np.pad(x, (1, 2), constant_values=(c, 2 * c)), normal(2), normal())
    check_twice(lambda f, x: np.gradient(f, np.cumsum(np.exp(x)), edge_order=2), normal(4), normal(4))
    check_twice(lambda x: np.concatenate([[x[0], 1.0], x]), normal(2))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda t: np.pad(t, 1, lambda *args: None), "np.pad with mode="),
        (lambda t: qr(t, "raw"), "np.linalg.qr with mode='raw'"),
        (lambda t: np.sum(t, 0, None, np.zeros(2)), "np.sum with out="),
        (lambda t: np.lib.stride_tricks.sliding_window_view(t, 1, 0, writeable=True), "writeable=True"),
        (np.hypot.accumulate, "np.hypot.accumulate"),
        (np.linalg.tensorinv, "np.linalg.tensorinv"),
    ],
)
def test_what_has_no_gradient_is_named(call, named):
    with pytest.raises(TypeError, match="primitive") as error:
        call(Tensor(np.eye(2), requires_grad=True))
    assert named in str(error.value)


@pytest.mark.parametrize("f", [eigh, svd, qr, slogdet])
def test_named_tuples(f):
    assert type(f(Tensor(np.eye(2), requires_grad=True))) is type(f(np.eye(2)))


def test_signatures_are_numpys():
    def names(function, kinds):
        return [p.name for p in inspect.signature(function).parameters.values() if p.kind in kinds]

    P, wrong = inspect.Parameter, []
    for theirs, ours in FUNCTIONS.items():
        if (
            type(theirs) is not type(np.sum)
            or not inspect.isfunction(getattr(theirs, "__wrapped__", None))
            or names(ours, [P.VAR_POSITIONAL])
        ):
            continue  # written in C, or ours passes everything on
        unnamed, positional = len(names(theirs, [P.POSITIONAL_ONLY])), names(theirs, [P.POSITIONAL_OR_KEYWORD])
        positional = [name.replace("newshape", "shape") for name in positional]  # its name in NumPy 2.0
        keywords = set(names(theirs, [P.KEYWORD_ONLY])) - set(inspect.signature(ours).parameters)
        if names(ours, [P.POSITIONAL_OR_KEYWORD])[unnamed:][: len(positional)] != positional or keywords:
            wrong.append(describe(theirs))
    assert wrong == []


@pytest.mark.parametrize(
    ("kinked", "smooth"),
    [
        (lambda x: np.abs(x) ** 2, lambda x: x * x),
        (lambda x: np.square(np.linalg.norm(x, axis=1)), lambda x: np.sum(x * x, axis=1)),
        (lambda x: np.linalg.norm(x[0]) ** 2, lambda x: x[0] @ x[0]),
        (lambda x: np.std(x, axis=1, ddof=1) ** 2, lambda x: np.var(x, axis=1, ddof=1)),
    ],
)
def test_the_square_of_a_kink_has_its_true_curvature(kinked, smooth):
    x = np.array([[0.0, 0.0], [3.0, -4.0]])
    np.testing.assert_allclose(hessian(kinked)(x), hessian(smooth)(x), atol=1e-14)
