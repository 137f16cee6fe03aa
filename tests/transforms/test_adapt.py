"""`adapt` gives the value that the plain function gives and its gradient, or it raises."""

import cmath
import collections
import dataclasses
import functools
import linecache
import math
import runpy
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
from helpers import leaf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg, sparse, special, stats

import nn
from autograd import adapt, checkpoint, debug, explain, grad, hessian, jit, jvp, value_and_grad

X = np.array([0.3, 0.7, 1.1])
A = np.arange(9.0).reshape(3, 3)
WORKSPACE = np.zeros(3)
Pair = collections.namedtuple("Pair", "a b")
CASES = []


def case(f):
    CASES.append(f)
    return f


@case
def rotation(x):
    c, s = math.cos(x[0]), math.sin(x[0])
    return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]).dot(np.asarray(x, dtype=float))


@case
def filled(x):
    a, b, c, d = np.zeros((2, 3)), np.empty(3), np.full(3, x[0]), np.eye(3)
    a[0], row = x, a[1]
    row[1] = b[0] = x[1] ** 2
    b[1:] = x[0], 2
    d[0][1] = x[2]
    d.flat[::4] *= x
    return a.sum(0) + b * c + d @ x


def fill(out, x):
    for i in range(len(out)):
        out[i] += x[i] * x[i - 1]


@case
def filled_by_a_helper(x):
    out = np.ones(3)
    fill(out, x)
    return out


@case
def added_to_plain_arrays(x):
    a, b, state, rows = A[0] + 1, np.arange(6.0).reshape(2, 3), {"v": X + 1}, [A[1] + 0]
    a += x
    b[1, 1:] *= x[0]
    b[0, 0], b[0, 1] = x[1], x[2]
    state["v"] -= x**2
    rows[0][1] = x[0]
    return a * b.sum(0) * state["v"] * rows[0]


@case
def lists(x):
    a, b, c = x
    joined = np.concatenate([[a, 1], x, (c,)])
    return (
        np.linalg.norm([a, b])
        + np.sum(np.sin([a, c]))
        + np.dot([[a, b, c]], x)
        + np.diag([a, b])[1, 1] * joined
        + ([a, b, c] * X)[1]
    )


@case
def numbers(x):
    a, b, c = map(float, x)
    a += x[0].item() + sum(x.tolist())
    return math.fsum(
        [
            math.hypot(a, b, c),
            math.log(a, 3),
            math.atan2(b, c),
            math.erf(b),
            math.lgamma(c),
            math.dist(x, X**2),
            math.floor(a) * np.float64(b),
            math.pow(a, b),
            math.prod(x),
        ]
    )


@case
def complex_numbers(x):
    z = cmath.exp(complex(x[0], x[1])) + cmath.rect(x[2], x[0])
    return abs(z) + cmath.phase(z) + z.imag


@dataclasses.dataclass
class Pose:
    angle: float
    place: object

    def __post_init__(self):
        self.place = np.array(self.place)

    @property
    def matrix(self):
        return np.array([[math.cos(self.angle), -math.sin(self.angle)], [math.sin(self.angle), math.cos(self.angle)]])

    def __mul__(self, other):
        return Pose(self.angle + other.angle, self.place + self.matrix.dot(other.place))

    def __rmul__(self, factor):
        return Pose(self.angle, [factor * float(p) for p in self.place])

    def __neg__(self):
        return Pose(-self.angle, [-math.fabs(p) for p in self.place])


class Body:
    def __init__(self, mass):
        self.__mass, self.place = float(mass), np.array([1.0, 0.0])

    def __call__(self, force):
        self.place += np.array([force, 1]) / self.__mass
        return self.place

    @classmethod
    def heavy(cls, mass):
        return cls(math.exp(mass))


class Ball(Body):
    def __init__(self, mass):
        super().__init__(2 * mass)


@case
def objects(x):
    pose = Pose(x[0], [x[1], 1]) * -(x[2] * Pose(0.5, (1, x[0])))
    return pose.place * Ball.heavy(x[1])(x[2]) * Pair(*x[:2]).b


@case
def functions_of_functions(x):
    total = functools.reduce(lambda a, b: a + math.sqrt(b), x, 0)
    twice, halve = (lambda t: np.array([t, t]), lambda t: np.array([t / 2]))
    each = np.vectorize(math.tanh)(x) + np.apply_along_axis(np.sum, 0, A * x) + list(map(math.exp, x))
    return total * each * functools.partial(rotation)(x) * twice(x[0])[1] * halve(x[1])


@case
def more_of_numpy(x):
    matrix = np.zeros((3, 3))
    np.fill_diagonal(matrix, x)
    parts = (
        np.delete(x, 1),
        np.insert(x, 1, x[0]),
        np.polyfit(X, x**3, 1),
        np.logspace(x[0], x[1], 3),
        np.vander(x).ravel(),
    )
    pieces = np.piecewise(x, [x < 0.5], [np.sin, lambda t: t * t])
    return np.r_[(*parts, pieces, x[0], np.c_[x, X].ravel(), matrix.ravel(), np.polynomial.Polynomial(x)(2.0))]


@case
def with_scipy(x):
    matrix = sparse.csr_array(A)
    products = matrix @ x + x @ matrix + sparse.coo_array(A).dot(x) + sparse.csr_matrix(A) * x
    return products * stats.norm(x[0], x[1]).pdf(X) + special.logsumexp([x[0], x[1]]) + linalg.solve(A + np.diag(x), x)


def errors_of_math(x):
    try:
        return math.sqrt(-x[0])
    except ValueError:
        return math.exp(x[0]) * len("%.2f" % x[0])  # noqa: UP031


@case
def in_the_order_of_python(x):
    numbers, a, i = iter(range(9)), np.arange(9.0), 0
    a[next(numbers)] += next(numbers) * x[0]
    a[next(numbers)] = next(numbers) * x[1]
    a[i], i, a[i] = x[2], 5, x[0]
    return a


def finite_differences(f, x):
    return np.array([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))])


@pytest.mark.parametrize("f", CASES)
def test_it_works_with_everything(f):
    def total(x):
        y = np.ravel(f(x))
        return y @ np.cos(np.arange(y.size))

    adapted, x = adapt(total), leaf(X)
    value, gradient = value_and_grad(adapted)(X)
    assert_allclose(value, total(X), rtol=1e-12)
    assert_allclose(gradient, finite_differences(total, X), rtol=1e-6, atol=1e-8)
    assert_allclose(hessian(adapted)(X), finite_differences(grad(adapted), X), rtol=1e-5, atol=1e-6)
    assert_allclose(jvp(adapted, (X,), (X,))[1], gradient @ X)
    adapted(x).backward()
    assert_allclose([x.grad, adapt(grad(total))(X), grad(adapt(checkpoint(total)))(X)], [gradient] * 3)
    assert type(adapt(f)(X)) is type(f(X))
    assert explain(adapted(x)).steps
    for plain in adapted, grad(adapted):
        fast = jit(plain)
        assert_allclose([fast(X), fast(X * 1.01)], [plain(X), plain(X * 1.01)])
        assert fast.programs, fast.obstacle


def through_an_alias(x):
    a = b = A[0] + 1
    a += x
    return b.sum()


def behind_a_view(x):
    a = A + 1
    row = a[0]
    a[0] = x
    return row.sum()


def into_a_global(x):
    WORKSPACE[:] = x
    return WORKSPACE.sum()


def into_an_argument(x, out=WORKSPACE):
    out += x
    return out.sum()


def under_compiled_code(x):
    a = np.zeros(3)
    kept = np.lib.stride_tricks.as_strided(a)
    a[:] = x
    return kept.sum()


@pytest.mark.parametrize("f", [through_an_alias, behind_a_view, into_a_global, into_an_argument, under_compiled_code])
def test_a_write_that_an_alias_would_miss_is_refused(f):
    with pytest.raises(TypeError, match=r"another name|kept a view"):
        grad(adapt(f))(X)
    assert type(WORKSPACE) is np.ndarray and not WORKSPACE.any()


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: np.random.default_rng(0).normal(x).sum(), "normal"),
        (lambda x: linalg.blas.ddot(x, x), "ddot"),
        (lambda x: integrate.quad(lambda t: x[0] * t, 0, 1)[0], "quadpack"),
        (lambda x: integrate.odeint(lambda y, t: -x[0] * y, [1.0], [0, 1])[1, 0], "odeint"),
    ],
)
def test_compiled_code_is_refused_by_name(f, name):
    with pytest.raises(TypeError, match=f"{name}.* is compiled code"):
        grad(adapt(f))(X)


def test_compiled_code_may_write_to_a_new_array():
    def f(x):
        noise = np.zeros(3)
        np.random.default_rng(0).random(out=noise)
        noise[0] = x[1]
        return noise @ x

    assert_allclose(grad(adapt(f))(X), finite_differences(f, X))


def test_math_raises_where_it_would():
    assert_allclose(grad(adapt(errors_of_math))(X), finite_differences(errors_of_math, X))


def divided(x):
    try:
        return math.sin(x) / float(x)
    except Exception:
        return 1 + 0 * x


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        divided,
        lambda x: x + ((x > -1) + (math.cos(x) > 0)) - ((x < 1) - (x > 1)),
        lambda x: ((x - 3) ** 0.5).imag,
        lambda x: x + (type(float(x)) is float),
    ],
)
def test_pythons_numbers_stay_pythons(f):
    assert_allclose(value_and_grad(adapt(f))(0.0)[0], f(0.0))


@pytest.mark.parametrize("method", ["RK45", "RK23", "DOP853"])
def test_a_solver_at_rest_still_takes_steps_that_suit_the_gradient(method):
    def end(f, y0, time):
        return integrate.solve_ivp(f, (0, time), y0, method, rtol=1e-6, atol=1e-9).y[0, -1]

    assert_allclose(grad(adapt(lambda k: end(lambda t, y: 2 - k * y, [2.0], 20)))(1.0), -2, rtol=1e-3)
    assert_allclose(grad(adapt(lambda u: end(lambda t, y: u - y, [0.0], 20)))(0.0), 1, rtol=1e-3)
    swing = adapt(lambda y0: end(lambda t, y: [y[1], -np.sin(y[0])], y0, 10))
    assert_allclose(grad(swing)(np.zeros(2)), [math.cos(10), math.sin(10)], rtol=1e-2)


def test_an_objects_work_array_serves_one_gradient_after_another():
    class Model:
        def __init__(self):
            self.work, self.made = np.ones(3), None

        def loss(self, x):
            self.made = np.ones(3) if self.made is None else self.made
            self.work[:2] = self.made[1:] = x[:2]
            return np.sum(np.sin(self.work) + self.made)

    model, expected = Model(), [*np.cos(X[:2]) + 1, 0]
    for _ in range(3):
        assert_allclose(grad(adapt(model.loss))(X), expected, strict=True)
        assert type(model.work) is np.ndarray
    for _ in range(3):
        adapt(model.loss)(x := leaf(X)).backward()
        assert_allclose(x.grad, expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.norm.logpdf(X, x[0] * pd.Series(X)).sum(),
        lambda x: stats.multivariate_normal.logpdf([0, 0], [x[0], 1], np.eye(2)),
        lambda x: (
            stats.multivariate_normal(np.zeros(2), x[0]).cov.sum() * stats.multivariate_normal(np.zeros(2)).entropy()
        ),
        lambda x: stats.gamma.pdf([-1, 0, 1], 2, scale=x[0]).sum() + stats.truncnorm.cdf(-1, 0.4, 1.3, x[0]),
        lambda x: special.logsumexp(X, b=x - X[0]),
        lambda x: stats.norm.cdf([-np.inf, 0, 1, np.inf], x[0], x[1]) @ [1, 2, 3, 4],
        lambda x: np.vectorize(lambda t: x[0] * t)(X).sum() + np.piecewise(X, [X > 0.5], [lambda t: x[1] * t]).sum(),
        lambda x: np.mean(collections.deque(x)) + linalg.norm([x[0], x[1]]) + max(x, key=math.cos),
        lambda x: (fill(state := np.array([1.0, 0, 0]), x), fill(other := X.copy(), x), state @ other)[2],
    ],
)
def test_everyday_forms(f):
    value, gradient = value_and_grad(adapt(f))(X)
    assert_allclose([value, *gradient], [f(X), *finite_differences(f, X)], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("f", [rotation, filled, added_to_plain_arrays, numbers, more_of_numpy, with_scipy, np.vander])
def test_a_refusal_that_adapt_would_cure_says_so(f):
    with pytest.raises(TypeError, match=r"autograd\.adapt"):
        grad(lambda x: np.sum(f(x)))(X)


def test_other_threads_see_nothing():
    seen = []

    def f(x):
        thread = threading.Thread(target=lambda: seen.extend([np.zeros(1), math.sin, np.array]))
        thread.start()
        thread.join()
        return np.zeros(1)[0] + x

    assert grad(adapt(f))(1.0) == 1
    assert (type(seen[0]), *seen[1:]) == (np.ndarray, math.sin, np.array)


def test_errors_name_the_real_line():
    def f(x):
        a = np.array([x[0], x[1]])
        b = np.log(a - 1)
        return b @ x

    with pytest.raises(ValueError) as caught, np.errstate(all="ignore"):
        grad(adapt(f))(X)
    assert "return b @ x" in [frame.line for frame in traceback.extract_tb(caught.tb)]
    with pytest.raises(FloatingPointError, match=r"b = np.log\(a - 1\)"), np.errstate(all="ignore"), debug():
        grad(adapt(lambda x: f(x[:2])))(X)


def test_a_layer_is_adapted_inside_another():
    class Turn(nn.Module):
        def __init__(self):
            self.angle = nn.Parameter(0.5)

        def forward(self, x):
            return Pose(self.angle, x).matrix @ x

    model = nn.Sequential(Turn())
    adapt(model)(np.array([1.0, 0.0]))[1].backward()
    assert_allclose(model[0].angle.grad, math.cos(0.5))


SOURCE = "import math\ndef f(x):\n    return math.sin(x) + 2 * x\n"


def test_it_reads_a_notebook_cell(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(SOURCE), None, SOURCE.splitlines(True), "<cell>"))
    namespace = {"math": math}
    exec(compile("\n" + SOURCE.split("\n", 1)[1], "<cell>", "exec"), namespace)  # one statement at a time
    assert grad(adapt(namespace["f"]))(0.0) == 3


def test_a_file_that_was_edited_is_not_trusted(tmp_path):
    (path := tmp_path / "edited.py").write_text(SOURCE)
    f = runpy.run_path(path)["f"]
    path.write_text(SOURCE.replace("+", "-"))
    with pytest.raises(TypeError, match="could not read f"):
        grad(adapt(f))(0.0)


def test_jit_still_follows_what_the_function_reads():
    scale = [2.0]
    fast = jit(adapt(lambda x: np.array([x[0] * scale[0]])))
    fast(X)
    scale[0] = 3.0
    assert_array_equal([fast(X), fast(X)], [[X[0] * 3]] * 2)
