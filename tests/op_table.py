"""One row for each function that works on Tensors. `row.cases()` is a strategy for `(function, arrays)`.

`function(*arrays)` runs on ndarrays and on Tensors alike. In a row's signature, a space separates alternatives and
a comma separates operands. In an operand, each character stands for axes:

    a-z  a size from 0 to 3        +  up to two axes, the same in each operand
    A-Z  a size from 1 to 3        *  up to two axes that broadcast between the operands
    0-9  that size                 .  nothing, for a 0-d operand

An option is a list of values, or a function of the first operand that returns one.
"""

import functools
import itertools
import operator
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
from hypothesis import strategies as st
from scipy import fft, linalg, sparse, special, stats

import nn
from autograd import Tensor, adapt

FLOATS = (np.float64, np.float32)
NUMBERS = (np.float64, np.float32, np.float64, np.float32, np.int64)
BOTH = [False, True]


def plainly(f, *operands, **options):
    return f(*operands, **options)


@dataclass(repr=False)
class Call:
    """A row's function with its options, and with the operands that are not Tensors, filled in."""

    row: "Row"
    options: dict
    raw: dict

    def __call__(self, *arrays):
        operands = list(arrays)
        for place, value in self.raw.items():
            operands.insert(place, value)
        return self.row.form(self.row.function, *operands, **self.options)

    def __repr__(self):
        return f"<{self.row.name} with options {self.options} and raw operands {self.raw}>"

    def _repr_pretty_(self, printer, cycle):  # or Hypothesis would print every field of the row
        printer.text(repr(self))


@dataclass(repr=False)
class Row:
    name: str
    function: object
    signature: str
    form: object = plainly  # form(function, *operands, **options) makes the call
    domain: tuple = (-2, 2)
    dtypes: tuple = NUMBERS
    raw: bool = True  # whether one of several operands may be an ndarray, a list or a number
    options: dict = field(default_factory=dict)

    def cases(self):
        return _cases(self)

    def on_complex(self):
        """The same row with complex operands, among which there may be real ones."""
        narrow = [np.complex64] * (np.float32 in self.dtypes)
        return replace(self, dtypes=(np.complex128, np.complex128, *narrow, np.float64))

    def sample(self, seed):
        """One case, without Hypothesis."""
        rng = np.random.default_rng(seed)
        return self.build(lambda choices: choices[rng.integers(len(choices))], rng)

    def build(self, choose, rng):
        arrays = [self._array(shape, choose(self.dtypes), rng) for shape in self._shapes(choose)]
        options = {key: choose(of(arrays[0]) if callable(of) else of) for key, of in self.options.items()}
        raw = {}
        if self.raw and len(arrays) > 1 and (place := choose([None, *range(len(arrays))])) is not None:
            array = arrays.pop(place)
            raw[place] = choose([array, array[()], array.tolist()] if array.size else [array])
        return Call(self, options, raw), arrays

    def _shapes(self, choose):
        size = functools.cache(lambda letter: choose([2, 3, 1] if letter.isupper() else [2, 3, 1, 3, 2, 0]))
        batch = functools.cache(lambda: [size(f"batch {i}") for i in range(choose([2, 1, 0]))])

        def sides(symbol):
            if symbol == "*":
                return [choose([side, side, 1]) for side in batch()[choose([0, 0, 1, 2]) :]]
            return batch() if symbol == "+" else [int(symbol) if symbol.isdigit() else size(symbol)]

        operands = choose(self.signature.split()).replace(".", "").split(",")
        return [tuple(side for symbol in operand for side in sides(symbol)) for operand in operands]

    def _array(self, shape, dtype, rng):
        values = rng.uniform(*self.domain, shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * rng.uniform(-1, 1, shape)
        if dtype is np.int64:
            values = np.copysign(np.ceil(abs(values)), values)  # never 0, which many functions can't take
        return np.asarray(values).astype(dtype)

    def __repr__(self):
        return self.name


@st.composite
def _cases(draw, row):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    return row.build(lambda choices: choices[draw(st.integers(0, len(choices) - 1))], rng)


TABLE = []


def row(names, signature, form=plainly, *, of=np, domain=(-2, 2), dtypes=NUMBERS, raw=True, **options):
    """Add a row for each of `names` that this version of NumPy has."""
    for name in names.split():
        if hasattr(of, name.split(".")[0]):
            function = operator.attrgetter(name)(of)
            TABLE.append(Row(name, function, signature, form, domain, dtypes, raw, options))


def is_accepted(function, arrays):
    """Whether NumPy itself takes these operands."""
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*arrays)
    except (TypeError, ValueError):
        return False
    return True


def takes_complex(row):
    is_numpy = getattr(nn, row.name, None) is not row.function and row.dtypes != [np.int64]
    cases = map(replace(row, dtypes=[np.complex128]).sample, range(4))
    return (
        is_numpy
        and "gamma" not in row.name
        and not str(getattr(row.function, "__module__", "")).startswith("scipy.stats")
        and all(is_accepted(*case) for case in cases)
    )


def cases():
    """A strategy for a case of any row."""
    return st.sampled_from(TABLE).flatmap(Row.cases)


def axis(x):
    return list(range(-x.ndim, x.ndim))


def axis_or_none(x):
    return [*axis(x), None]


def axis_pairs(x):
    return [(i, j) for i, j in itertools.permutations(axis(x), 2) if (i - j) % x.ndim]


def axes(x):
    return [None, *axis(x), (), *axis_pairs(x)[::3]]


def outers(names):
    return " ".join(f"{name}.outer" for name in names.split())


def joined(f, *operands, **options):
    return f(operands, **options)


def given(*arguments):
    """The form that passes these after the operands."""
    return lambda f, *operands, **options: f(*operands, *arguments, **options)


def positional(f, *operands, args, **options):
    return f(*operands, *args, **options)


def regular(f, x, *others, **options):
    """Far from singular, with eigenvalues and singular values well apart."""
    diagonal = np.eye(*x.shape[-2:]) * (8 + 8 * np.arange(x.shape[-1]))
    return f(x + diagonal.astype(x.dtype), *others, **options)


def with_holes(f, x, *others, **options):
    """NaN in some elements, but never in all of a row or a column."""
    holes = np.all(np.indices(x.shape) == 1, axis=0) & (min(x.shape, default=0) > 1)
    return f(np.where(holes, np.nan, x), *others, **options)


def method(f, x, *others, **options):
    return getattr(x, f.__name__)(*others, **options)


def assigned(f, x, values, index):
    x = x.copy()
    f(x, index, values)
    return x


def filled_by_rows(f, x):
    """Large enough for the engine to write in place."""
    table = np.zeros_like(x, shape=(300, *x.shape))
    for i in (0, 1, 1):
        f(table, i, x * (i + 2) + table[0])
    return table[:3]


def updated(f, x, y):
    x = x.copy()
    part = x[1:]
    f(part, y)
    return x


def part_assigned(f, x, y):
    z = x * (1 + 2j)
    f(z)[1:] += y
    return z


def layer(kind, x, *parameters, args):
    """A layer, with the operands after the first as its weight and its bias."""
    module = kind(*args, rng=0) if kind in (nn.Linear, nn.Conv2d) else kind(*args)
    for name, value in zip(("weight", "bias"), parameters, strict=False):
        setattr(module, name, value if isinstance(value, Tensor) else Tensor(value))
    return module(x)


POSITIVE, INSIDE_ONE = {"domain": (0.3, 3)}, {"domain": (-0.9, 0.9), "dtypes": FLOATS}
REAL = {"dtypes": FLOATS}  # integers would tie, or are refused by NumPy
MASK, NOT_FINITE = np.array([True, False, True]), np.array([0, np.nan, np.inf, -np.inf])

# Elementwise
row("negative positive absolute fabs square reciprocal cbrt exp exp2 expm1 sin cos sinh cosh tanh sinc", "+")
row("arctan arcsinh deg2rad rad2deg degrees radians conjugate real copy", "+")
row("imag", "+", lambda f, x: f(x).copy())
row("sqrt log log2 log10 log1p", "+", **POSITIVE)
row("arcsin arccos arctanh tan", "+", **INSIDE_ONE)
row("arccosh", "+", domain=(1.2, 4))
row("add subtract multiply divide arctan2 hypot logaddexp logaddexp2 maximum minimum fmax fmin", "*,*")
row("remainder", "*,*", domain=(-3, 3))
row("power", "*,*", **POSITIVE)
row("power", "+", positional, args=[(2,), (3,), (1,), (0,), (-2.0,), (np.uint8(3),)])
row("power", "+", lambda f, x, base: f(base, x), base=[2, 0.5], **REAL)
row("power", "A", lambda f, x, n: f(np.tile(x, 1001), n)[:3], n=[3, 4])  # large arrays are multiplied out
row("multiply", "A3,3", lambda f, x, y: f(np.tile(x, (2000, 1)), y)[:2], raw=False, dtypes=[np.float64])  # a long sum
row("fmax fmin", "ab,ab", with_holes, raw=False, **REAL)
row("clip", "*,*,*", **REAL)
row("clip", "+", positional, args=[(-0.5, 0.5), (None, 0.5), (-0.5, None), (0.5, -0.5)])
row("where", "*,*,*", lambda f, c, x, y: f(np.greater(c, 0), x, y))
row("select", "+,+", lambda f, x, y, **o: f([np.less(x, 0), np.less(y, 1)], [x, y], **o), default=[0, 1.5])
row("nan_to_num", "+", with_holes, nan=[0.0, 2.0])
row("nan_to_num", "4,.,.,.", lambda f, x, *fills: f(x + NOT_FINITE, True, *fills), raw=False, **REAL)
row("astype", "+", positional, args=[(np.float64,), (np.float32,), (np.int32,), (bool,)], copy=BOTH)
row("fmod copysign nextafter", "*,*", domain=(-3, 3), dtypes=[np.float64])
row("float_power", "*,*", **POSITIVE)
row("ldexp", "+", given(3))
row("angle", "+", deg=BOTH, **REAL)
row("sign absolute real imag angle", "+,+", lambda f, x, y: np.copy(f(x + np.positive(y) * 1j)), raw=False, **REAL)
row("real imag", "3,2", part_assigned, raw=False, dtypes=[np.float64])
row("nan_to_num", "4", lambda f, x: f(x * 1j + NOT_FINITE[:2].repeat(2)), **REAL)

# SciPy's ufuncs
SCIPY = {"of": special, "dtypes": [np.float64]}
row("expit log_expit erf erfc erfcx ndtr log_ndtr exprel cosm1 expm1 exp2 cbrt j0 j1 i0 i1 i0e i1e", "+", **SCIPY)
row("exprel", "+", domain=(-0.02, 0.02), **SCIPY)
row("logit erfinv erfcinv ndtri", "+", domain=(0.1, 0.9), **SCIPY)
row("gamma rgamma gammaln loggamma digamma entr log1p", "+", **POSITIVE, **SCIPY)
row("expit erf gammaln", "+", of=special, **POSITIVE)
row("xlogy xlog1py rel_entr kl_div boxcox boxcox1p huber poch beta betaln", "*,*", **POSITIVE, **SCIPY)
row("binom", "*,*", lambda f, n, k: f(np.add(n, 3), k), **POSITIVE, **SCIPY)
row("gammainc gammaincc stdtr jv yv iv kv", "+", lambda f, x: f(1.5, x), **POSITIVE, **SCIPY)
row("betainc", "+", lambda f, x: f(1.5, 2.5, x), domain=(0.1, 0.9), **SCIPY)

# Operators, with the Tensor on either side
row("add sub mul truediv mod floordiv lt le gt ge eq ne", "*,* +,. .,+", of=operator)
row("neg pos abs", "+", of=operator)
row("pow", "*,*", of=operator, **POSITIVE)
row("matmul", "ab,bc b,b", of=operator)
row("iadd isub imul itruediv ipow", "3b,2b 3b,b 3b,.", updated, of=operator, raw=False, **POSITIVE, **REAL)

# Reductions and scans
row("sum prod", "+ abc", axis=axes, keepdims=BOTH)
row("sum mean prod cumsum cumprod", "A AB", dtype=[np.float64], axis=axis_or_none)
row("mean max min amax amin ptp median", ". A AB ABC", axis=axes, keepdims=BOTH)
row("var std", "3 23 322", axis=lambda x: [a for a in axes(x) if a != ()], keepdims=BOTH, ddof=[0, 1])
row("nansum nanmean", "A AB 222", with_holes, axis=axis_or_none, keepdims=BOTH)
row("add.reduce multiply.reduce maximum.reduce minimum.reduce", "A ABC", axis=axes, keepdims=BOTH)
row("add.accumulate multiply.accumulate", "+a", axis=axis)
row("maximum.accumulate minimum.accumulate", "+a", axis=axis, **REAL)
row("nanmax nanmin", "A AB 222", with_holes, axis=axis_or_none, keepdims=BOTH, **REAL)
row(outers("add subtract multiply divide remainder power arctan2 hypot logaddexp logaddexp2"), "+,a", **POSITIVE)
row(outers("maximum minimum fmax fmin"), "+,a")
row(outers("fmod copysign nextafter float_power"), "+,a", dtypes=[np.float64], **POSITIVE)
row("ldexp.outer", "+", given([1, 3]))
row("sum prod max min nansum", "a3", axis=axis_or_none, where=[True, MASK], initial=[0.5], **REAL)
row("mean nanmean var std", "A3", axis=[None, -1], where=[MASK], keepdims=BOTH)
row("var std", "A3,A1", lambda f, x, mean: f(x, axis=1, mean=np.real(mean), correction=1), raw=False, **REAL)
row("average", "A AB", axis=axes, keepdims=BOTH, returned=BOTH)
row("average", "AB,AB AB,B", lambda f, x, w, **o: f(x, -1, w, **o), returned=BOTH, keepdims=BOTH, **POSITIVE)
row("cumsum cumprod", "+", axis=axis_or_none)
row("cumulative_sum cumulative_prod", "+a", axis=axis, include_initial=BOTH)
row("prod cumprod", "A3", lambda f, x, **o: f(x * MASK, **o), axis=axis_or_none)
row("diff", "+a", n=[1, 2, 0], axis=axis)
row("diff", "Ab,.,A1", lambda f, x, before, after: f(x, prepend=before, append=after))
row("gradient", "4 34", positional, args=[(), (0.5,)], axis=axis_or_none, edge_order=[1, 2])
row("gradient", "4,4", lambda f, y, x, **o: f(y, np.cumsum(x), **o), edge_order=[1, 2], raw=False, **POSITIVE)
row("trapezoid", "+a", dx=[1.0, 0.3], axis=axis)
row("trapezoid", "+a,a +a,+a")
row("cov", "3 A4 A3,B3", ddof=[None, 0], bias=BOTH)
row("cov", "42 43", rowvar=[False], **REAL)
row("cov", "A4,4", lambda f, x, w, **o: f(x, aweights=w, **o), fweights=[None, [1, 2, 1, 3]], **POSITIVE)
row("corrcoef", "4 A4 A4,B4", **REAL)
row("corrcoef", "42", rowvar=[False], **REAL)
METHODS = ["linear", "lower", "nearest", "midpoint", "hazen", "inverted_cdf"]
row("quantile", "A 4 AB ABC", positional, args=[(0.3,), ([0, 0.5, 1],)], axis=axes, keepdims=BOTH, method=METHODS)
row("quantile", "4,A A4,.", axis=[-1], domain=(0.1, 0.9), **REAL)
row("percentile", "4 AB", positional, args=[(30,), ([10, 75],)], axis=axis_or_none)
row("bincount", "4", lambda f, x, **o: f([3, 0, 3, 1], x, **o), minlength=[0, 6])
row("bincount", "a", lambda f, x: f(np.abs(x)), dtypes=[np.int64])
row("interp", "+,3,3 +,1,1", lambda f, x, xp, fp, **o: f(x, np.sort(xp), fp, **o), left=[None, 7], **REAL)
row("interp", "+,3,3", period=[1.5], **REAL)
row("sort", "+a", axis=axis_or_none)
row("partition", "3 +3", positional, args=[(0,), (1,), (-1,), ([0, 2],)])

# Shapes
row("reshape", "232", positional, args=[(-1,), ((3, 4),), ((2, -1, 1),)], order=["C", "F"])
row("ravel", "+ abc", order=["C", "F"])
row("ravel", "+", lambda f, x, **o: f(x.T, **o), order=["C", "F"])
row("transpose", "+a", axes=lambda x: [None, *itertools.permutations(range(-1, x.ndim - 1))])
row("swapaxes moveaxis", "ab abc", positional, args=axis_pairs)
row("moveaxis", "abc", given((0, 1), (-1, 0)))
row("rollaxis", "+a", axis=axis, start=lambda x: [*axis(x), x.ndim])
row("matrix_transpose linalg.matrix_transpose fliplr flipud", "ab abc")
row("expand_dims", "+", axis=[0, -1, (0, -1)])
row("squeeze", "1a1", axis=[None, 0, -1, (0, 2)])
row("atleast_1d atleast_2d atleast_3d", "+ abc a,.", raw=False)
row("broadcast_to", ". b 1b a1", lambda f, x: f(x, (2, *[3 if n == 1 else n for n in x.shape])))
row("flip", "+ abc", axis=axes)
row("rot90", "ab abc", k=[1, 2, -1, 0, 7], axes=axis_pairs)
row("roll", "+a", shift=[1, -4], axis=axes)
row("roll", "ab abc", shift=[(1, 2)], axis=axis_pairs)
row("tile", "+", positional, args=[(2,), ((2, 1),), ((1, 0, 2),)])
row("repeat", "+", repeats=[2, 0], axis=axis_or_none)
row("repeat", "+3", repeats=[[1, 0, 2]], axis=[-1])
row("pad", "A AB", pad_width=[1, (0, 2)], mode=["constant", "edge", "reflect", "symmetric", "wrap"])
row("pad", "ab", pad_width=[1, ((1, 0), (0, 2))], constant_values=[1.5, (1, 2)])
row("pad", "A AB", pad_width=[1, (0, 2)], mode=["mean", "maximum", "minimum", "median"], stat_length=[None, 2], **REAL)
row("pad", "A AB", pad_width=[1, (0, 4)], mode=["reflect", "symmetric"], reflect_type=["odd"])
row("pad", "A AB", pad_width=[2], mode=["linear_ramp"], end_values=[0, 1.5], **REAL)
row("diag", "a ab", k=[0, 1, -1])
row("tril triu", "a ab abc", k=[0, 1, -1])
row("diagonal trace", "ab abc", positional, args=lambda x: [(k, *p) for p in axis_pairs(x) for k in (0, 1, -1)])
row("linalg.diagonal linalg.trace", "ab abc", offset=[0, 1, -1])
row("lib.stride_tricks.sliding_window_view", "4 33", window_shape=[2, 1, 3], axis=axis)
row("lib.stride_tricks.sliding_window_view", "33", window_shape=[(2, 2), (1, 3)])

# Joining and splitting
row("concatenate", "+a,+b +a,+b,+a", joined, axis=[-1, None])
row("concatenate vstack", "ac,bc ac", joined, dtype=[None, np.float64])
row("stack", "+ +,+ +,+,+", joined, axis=lambda x: [*axis(x), x.ndim])
row("hstack vstack dstack column_stack", "+,+ a,a,a", joined)
row("append", "+a,+b", axis=[-1, None])
row("split", "4 42", positional, args=[(2,), ([1, 3],), ([0, 9],)], axis=axis)
row("array_split", "+a", positional, args=[(2,), (4,), ([1],)], axis=axis)
row("hsplit vsplit dsplit", "222", positional, args=[(2,), ([1],)])
row("block", "ab,ac,db,dc", lambda f, a, b, c, d: f([[a, b], [c, d]]), raw=False)
row("block", "a,. Ab,Ac", lambda f, a, b: f([a, b]), raw=False)
row("meshgrid", "a a,b a,b,c", sparse=BOTH, indexing=["xy", "ij"], raw=False)
row("broadcast_arrays", "*,*", lambda f, *xs: [x.copy() for x in f(*xs)], raw=False)
row("unstack", "+A", axis=axis)

# Indexing, assignment and creation
INDICES = [1, -1, (0, 2), np.s_[1:], np.s_[::-2, 1], np.s_[0, ..., None], np.s_[2:1], (), (1, 1, ...)]
INDICES += [[0, 0, 2], np.s_[:, [1, 1]], ([0, 2, 0], [1, 1, 1]), np.ix_([0, 0], [2, 1]), MASK, np.eye(3) > 0, []]
row("getitem", "33 33a", positional, of=operator, args=[(index,) for index in INDICES])
row("setitem", "33,. 33a,.", assigned, of=operator, index=INDICES, raw=False, **REAL)
row("setitem", "33,3 33,13", assigned, of=operator, index=[1, ..., [2, 0, 2], MASK], raw=False, **REAL)
row("setitem", "A", filled_by_rows, of=operator, **REAL)
row("place putmask", "3,A 3,4", lambda f, x, values: assigned(f, x, values, MASK), raw=False, dtypes=[np.float64])
row("copyto", "a3,3 a3,.", lambda f, x, y, **o: (f(x := x.copy(), y, **o), x)[1], where=[True, MASK], raw=False, **REAL)
row("take", "3 33", positional, args=[(1,), ([2, 2, -3],), ([[0], [1]],)], axis=axis_or_none)
row("take", "3 33", given([4, -5]), axis=axis_or_none, mode=["wrap", "clip"])
row("take_along_axis", "+a", lambda f, x, axis: f(x, np.argsort(x, axis) // 2, axis), axis=axis_or_none)
row("zeros_like ones_like", "+", dtype=[None, np.float32], shape=[None, (2,)])
row("empty_like", "+", lambda f, x: np.isnan(f(x))[..., None][..., :0])
row("full_like", "+,.", raw=False, **REAL)
row("linspace", ".,. *,*", num=[3, 1, 0], endpoint=BOTH, axis=[0, -1])
row("linspace", ".,.", num=[3], retstep=[True])

# Products
row("matmul linalg.matmul", "ab,bc *ab,*bc b,b b,+bc +ab,b +ab,bc")
row("dot", "ab,bc b,b ab,b b,bc .,+ +b,cbd")
row("inner", "b,b +b,cb .,+")
row("outer kron", "+,a ab,+")
row("linalg.outer", "a,b")
row("vecdot linalg.vecdot", "*a,*a")
row("vecdot linalg.vecdot", "ab,ab ab,a1", axis=[0, -2])
row("tensordot linalg.tensordot", "aab,abc", axes=[2, 0, ([1, 2], [0, 1]), (0, 0), ([-1, 0], [1, 0])])
row("cross linalg.cross", "*3,*3")
row("cross", "3a,a3", axisa=[0], axisc=[0, -1])
row("vdot", "a,a ab,ba")
row("linalg.multi_dot", "ab,bc a,ab,bc,c ab,bc,cd,de", joined)
row("convolve correlate", "A,B 4,B A,4", mode=["full", "same", "valid"])
row("polyval", "a,+")
for signature, specs in {
    "aa": ["ii", "ii->i", "ij->", "ji", "ij->j"],
    "ab,bc": ["ij,jk", "ij,jk->ki", "ij,jk->", "ij,kl->il", "ij,jk->ijk"],
    "*ab,*bc": ["...ij,...jk", "...ij,...jk->k...i"],
    "aab,b,.": ["iij,j,->i", "ikj,j,"],
    "ab,a1,b": ["ij,ij,j->i"],
}.items():
    row("einsum", signature, lambda f, *xs, spec, **o: f(spec, *xs, **o), spec=specs)
# In one dtype, because NumPy's optimised order may sum a float32 operand before it promotes it.
row("einsum", "ab,bc,cd", lambda f, *xs: f("ij,jk,kl->i", *xs, optimize=True), dtypes=(np.float64,))
row("einsum", "ab,bc", lambda f, x, y: f(x, [0, 1], y, [1, 2], [2, 0]))

# Linear algebra. The signs of eigenvectors and singular vectors are arbitrary, so they are squared.
row("linalg.inv linalg.det linalg.slogdet", "aa Baa", regular)
row("linalg.det", "+aa")
row("linalg.solve", "aa,a aa,ab Baa,a Baa,ab aa,Cab", lambda f, a, b: regular(f, np.positive(a), b))
row("linalg.matrix_power", "aa Baa", regular, n=[3, 2, 1, 0, -2], **REAL)
row("linalg.cholesky", "aa Baa", regular, upper=BOTH)
row("linalg.eigvalsh", "aa BAA", regular, UPLO=["L", "U"])
row("linalg.eigh", "aa BAA", lambda f, x, **o: [y**2 for y in regular(f, x, **o)], UPLO=["L", "U"])
row("linalg.svd", "AB 2AB", lambda f, x: [y**2 for y in regular(f, x, full_matrices=False)])
row("linalg.svd", "AA", lambda f, x: [y**2 for y in regular(f, x)])
row("linalg.svd", "AB 2AB", regular, compute_uv=[False])
row("linalg.svdvals linalg.pinv", "AB 2AB", regular)
row("linalg.qr", "42", lambda f, x: regular(f, x, mode="complete")[0][:, :2])  # beside arbitrary columns
row("linalg.qr", "AB 2AB", regular, mode=["reduced", "r"])
row("linalg.qr", "AA 23", regular, mode=["complete"])
row("linalg.pinv", "AA", regular, hermitian=[True])
row("linalg.svd", "AA", regular, hermitian=[True], compute_uv=[False])
row("linalg.eigvals", "AA BAA", regular)
row("linalg.eig", "AA BAA", lambda f, x: [y**2 for y in regular(f, x)])
row("linalg.eig", "22", lambda f, x: [y**2 for y in f(x + np.array([[0, 9], [-14, 0]]))])  # a pair that is not real
row("linalg.lstsq", "AB,A AB,AC 42,4", lambda f, a, b: regular(f, np.positive(a), b))
row("linalg.norm", "+ abc", keepdims=BOTH)
row("linalg.norm linalg.vector_norm", "+A", ord=[2, 1, 3, np.inf, -np.inf, 0, -1.5], axis=[-1], keepdims=BOTH)
MATRIX_NORMS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
row("linalg.norm", "AB 2AB", regular, ord=MATRIX_NORMS, axis=[(-2, -1), (-1, -2)], keepdims=BOTH)
row("linalg.matrix_norm", "AB 2AB", regular, ord=MATRIX_NORMS, keepdims=BOTH)

# Fourier transforms
NORMS = [None, "ortho", "forward"]
row("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", "3 4 23", n=[None, 2, 3, 6], axis=axis, norm=NORMS)
row("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2", "23 A22", s=[None, (3, 2), (1, 5)], norm=NORMS)
row("fft.fftn fft.ifftn fft.rfftn fft.irfftn", "3 23 223", norm=NORMS)
row("fft.fftn fft.ifftn fft.rfftn fft.irfftn", "23 223", axes=[(1, 0)], s=[None, (2, 3), (-1, 4)])
row("fft.fftshift fft.ifftshift", "a 43 ABC", axes=lambda x: [None, *axis(x), (0,)])

# SciPy's other functions, which need adapt


def adapted(f, *operands, **options):
    return adapt(f)(*operands, **options)


def well_posed(f, x, *others, **options):
    return regular(adapt(f), np.positive(x), *others, **options)


def of_distribution(f, x, shape, scale, distribution):
    return adapt(f)(distribution, x, 1.5 if "pdf" not in f.__name__ else shape, -0.1, scale)


def on_a_sparse_matrix(f, x, kind):
    return adapt(f)(kind(np.array([[0, 2.0, 0], [1, 0, 0], [0, -3, 4]])), x)


DOUBLES = {"dtypes": [np.float64], "raw": False}
LINALG = {"of": linalg, **DOUBLES}
row("inv det eigvalsh", "AA", well_posed, **LINALG)
row("expm", "AA 2AA", adapted, **LINALG)
row("norm", "A AB", lambda f, x, **o: np.positive(adapted(f, x, **o)), ord=[None, 1], **LINALG)
row("eigvals", "AA", well_posed, **LINALG)
row("lstsq", "32,3 32,3A", lambda f, a, b: well_posed(f, a, b)[::3], **LINALG)
row("circulant", "A", adapted, **LINALG)
row("toeplitz hankel", "A A,B", adapted, **LINALG)
row("solve", "22,2 33,3B", well_posed, assume_a=["gen", "sym", "her", "pos"], lower=BOTH, **LINALG)
row("solve_triangular", "AA,A AA,AB", well_posed, trans=[0, "T", 2], lower=BOTH, unit_diagonal=BOTH, **LINALG)
row("cholesky", "AA", well_posed, lower=BOTH, **LINALG)
row("cho_factor", "AA", lambda f, x, **o: well_posed(f, x, **o)[0], lower=BOTH, **LINALG)
row(
    "cho_solve",
    "AA,A AA,AB",
    lambda f, c, b, lower: regular(lambda c: adapt(f)((c, lower), b), c),
    lower=BOTH,
    **LINALG,
)
row("eigh", "AA", lambda f, x, **o: [y**2 for y in well_posed(f, x, **o)], lower=BOTH, **LINALG)
row("svd", "AB", well_posed, compute_uv=[False], **LINALG)
row("logsumexp", "A AB", adapted, of=special, axis=axis_or_none, keepdims=BOTH, **DOUBLES)
row("logsumexp", "AB,AB", lambda f, a, b, **o: adapt(f)(a, -1, b, **o), of=special, return_sign=[True], **DOUBLES)
row("_ufuncs._zeta", "+", lambda f, x: f(2.5, x), **POSITIVE, **SCIPY)
row("logaddexp.reduce", "A AB", axis=axis, keepdims=BOTH, **REAL)
row("fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", "23", adapted, of=fft, **DOUBLES)
row(
    "csr_array.__matmul__", "3 3A", on_a_sparse_matrix, of=sparse, kind=[sparse.csr_array, sparse.coo_matrix], **DOUBLES
)
row("csr_array.__rmatmul__", "3 A3", on_a_sparse_matrix, of=sparse, kind=[sparse.csr_array], **DOUBLES)
row("coo_array.dot", "3 33", on_a_sparse_matrix, of=sparse, kind=[sparse.coo_array], **DOUBLES)
row(
    "csr_matrix.__mul__ csr_matrix.__rmul__", "3 33", on_a_sparse_matrix, of=sparse, kind=[sparse.csr_matrix], **DOUBLES
)
STATS = {"of": stats, **POSITIVE, **DOUBLES}
for name in "logpdf", "pdf", "cdf", "logcdf", "sf", "logsf":
    row(
        f"rv_continuous.{name}",
        "A,.,. A,A,A",
        of_distribution,
        distribution=[stats.gamma, stats.t, stats.lognorm],
        **STATS,
    )
row("rv_continuous.freeze", "A,.", adapt(lambda f, x, scale: f(stats.laplace, -1, scale).logpdf(x)), **STATS)
row("rv_discrete.logpmf rv_discrete.pmf", ". 3", lambda f, rate: adapt(f)(stats.poisson, [0, 1, 4], rate), **STATS)
NORMAL = {**STATS, "of": type(stats.multivariate_normal)}
row(
    "logpdf pdf",
    "3,3,33 A2,2,22",
    lambda f, x, mean, cov: regular(lambda cov: adapt(f)(stats.multivariate_normal, x, mean, cov), cov),
    **NORMAL,
)
row(
    "__call__",
    "A2,2,. 2,2,2",
    adapt(lambda f, x, mean, cov: f(stats.multivariate_normal, mean, cov).logpdf(x)),
    **NORMAL,
)

# Methods
row("sum mean prod max min std var cumsum cumprod argmax argmin", "3 23", method, axis=axis_or_none)
row("ravel squeeze transpose copy conjugate trace diagonal argsort all any nonzero", "ab", method)
row("round", "ab", method, **REAL)
row("dot", "ab,bc", method, raw=False)
row("transpose swapaxes take repeat", "23", lambda f, x: method(f, x, 1, 0))
row("reshape clip", "23", lambda f, x: method(f, x, -1, 3), **REAL)

# Functions that no gradient flows through
row("sign floor ceil trunc rint fix isnan isinf isfinite isposinf isneginf signbit logical_not", "+")
row("round around", "+", decimals=[0, 1], **REAL)
row("shape ndim size iscomplexobj isrealobj isreal iscomplex argwhere flatnonzero", "+")
COMPARISONS = "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"
COMPARISONS += " floor_divide heaviside"
row(f"{COMPARISONS} {outers(COMPARISONS)}", "*,*")
row("isclose allclose array_equal array_equiv isin", "*,*")
BITWISE = "bitwise_and bitwise_or bitwise_xor"
row(f"{BITWISE} {outers(BITWISE)}", "*,*", dtypes=[np.int64])
row("invert", "+", dtypes=[np.int64])
row("all any count_nonzero", "+", axis=axes, keepdims=BOTH)
row("argmax argmin nanargmax nanargmin argsort", "A AB", axis=axis_or_none)
row("argpartition", "+3", given(1))
row("nonzero where", "+a")
row("searchsorted", "a,+", lambda f, x, values: f(np.sort(x), values))
row("digitize", "+", given([-0.5, 0.5]))
row("diag_indices_from tril_indices_from triu_indices_from", "aa")
row("result_type common_type", "+,+", lambda f, x, y: np.dtype(f(x, y)).itemsize, raw=False)
row("may_share_memory", "A", lambda f, x: [f(x, x[:1]), f(x, x.copy())])
row("can_cast", "+", given(np.float32))
row("lexsort linalg.matrix_rank", "AB")
row("einsum_path", "AB,BC", lambda f, x, y: f("ij,jk", x, y)[0][1:])

row("divmod", "*,*", domain=(0.3, 3))

# The primitives of nn. NumPy has no such functions, so here it is the derivatives that are checked.
NN = {"of": nn, "raw": False, **REAL}
row("sigmoid relu leaky_relu gelu softplus", "+", **NN)
row("softmax log_softmax logsumexp", "A AB", axis=axis, **NN)
row("mse_loss binary_cross_entropy binary_cross_entropy_with_logits", "A,A AB,AB", domain=(0.1, 0.9), **NN)
row("cross_entropy", "23", given([2, 0]), **NN)
row("Linear", "a2,23,3 2,23,3 AB2,23,3", layer, args=[(2, 3)], **NN)
row("LayerNorm BatchNorm", "33,3,3", layer, args=[(3,)], **NN)
row("Conv2d", "1233,2222,2", layer, args=[(2, 2, 2), (2, 2, 2, 2, 1)], **NN)
row("Dropout", "AB", lambda kind, x: kind(0.3, rng=0)(x), **NN)
row("MaxPool2d", "1A34", layer, args=[(2,)], **NN)
