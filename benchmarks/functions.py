"""The gradient of each function and layer on its own, at three sizes. `x` and `y` are square matrices."""

import types

import numpy as np
from gradients import LIBRARIES, gradient_of

SIDES = 6, 110, 350

UNARY = """abs arccos arcsin arcsinh arctan arctanh cbrt cos cosh deg2rad exp exp2 expm1 log log10 log1p log2 negative
    rad2deg reciprocal sin sinc sinh sqrt square tan tanh nan_to_num ravel fliplr flipud rot90 diag diagonal trace tril
    triu diff squeeze atleast_3d cov sum mean max min prod std var median ptp nansum nanmean linalg.norm""".split()
BINARY = """add subtract multiply divide power arctan2 hypot logaddexp logaddexp2 maximum minimum fmax fmin remainder
    matmul inner tensordot append""".split()
JOINING = "concatenate stack hstack vstack dstack column_stack".split()
MATRIX = "cholesky det eigvalsh inv pinv".split()

# NumPy's spelling, and PyTorch's where it differs.
EXPRESSIONS = [
    *(f"xp.{name}(x)" for name in UNARY),
    *(f"xp.{name}(x, y)" for name in BINARY),
    *(f"xp.{name}([x, y])" for name in JOINING),
    *(f"xp.linalg.{name}(x @ x.T / len(x) + eye)" for name in MATRIX),
    *(f"xp.{name}(x, axis=1)" for name in "sum mean amax prod std cumsum cumprod linalg.norm".split()),
    *"""xp.arccosh(x + 1); x ** 3; x.T; x[1:, ::2]; x[y > 0.5]; xp.reshape(x, (2, -1)); xp.moveaxis(x, 0, 1)
    xp.swapaxes(x, 0, 1); xp.broadcast_to(x, (3, *x.shape)); xp.clip(x, 0.3, 0.7); xp.where(y > 0.5, x, y)
    xp.roll(x, 1, 0); xp.tile(x, (2, 1)); xp.kron(x, y[:2, :2] + 0); xp.outer(x[0], y[0]); xp.hsplit(x, 2)[0]
    xp.einsum('ij,kj->ik', x, y); xp.gradient(x)[0]; xp.trapezoid(x); xp.linalg.cross(x[:, :3], y[:, :3])
    xp.linalg.vecdot(x, y); xp.linalg.solve(x + eye, y); xp.linalg.slogdet(x + eye)[1]; xp.linalg.eigh(x + x.T)[1]
    xp.linalg.qr(x)[0]; xp.linalg.svd(x, full_matrices=False)[0]; xp.linalg.matrix_power(x, 3)
    xp.convolve(xp.ravel(x), y[0, :5]); xp.polyval(y[0, :5], x); xp.average(x, axis=0, weights=y)
    xp.partition(x, 2); xp.select([y > 0.7, y > 0.3], [x, y]); xp.linspace(x[0], y[0], len(x))""".replace(
        "\n    ", "; "
    ).split("; "),
    ("xp.sort(x)", "xp.sort(x)[0]"),
    ("xp.flip(x, 0)", "xp.flip(x, [0])"),
    ("xp.repeat(x, 2, 0)", "xp.repeat_interleave(x, 2, 0)"),
    ("xp.pad(x, 1, mode='constant')", "xp.nn.functional.pad(x, (1, 1, 1, 1))"),
    ("xp.take_along_axis(x, xp.argsort(y), 1)", "xp.take_along_dim(x, xp.argsort(y), 1)"),
    *(f"nn.{name}(x)" for name in "sigmoid relu leaky_relu gelu softplus".split()),
    *(f"nn.{name}(x, -1)" for name in "softmax log_softmax logsumexp".split()),
    *(f"nn.{name}(x, y)" for name in "mse_loss binary_cross_entropy binary_cross_entropy_with_logits".split()),
    "nn.cross_entropy(x, xp.argmax(y, 1))",
]
# A layer, and the input that it is given.
LAYERS = {
    "Linear(n, n)": "x",
    "LayerNorm(n)": "x",
    "BatchNorm(n)": "x",
    "Dropout(0.5)": "x",
    "Embedding(n, n)": "xp.argmax(y, 1)",
    "Conv2d(4, 8, 3, padding=1)": "x.reshape(1, 4, n // 2, n // 2)",
    "MaxPool2d(2)": "x.reshape(1, 4, n // 2, n // 2)",
}


def nn_of(library):
    if library == "pytorch":
        import torch

        torch.set_default_dtype(torch.float64)
        names = {**vars(torch.nn.functional), **vars(torch.nn), "logsumexp": torch.logsumexp}
        return types.SimpleNamespace(**names, BatchNorm=torch.nn.BatchNorm1d)
    if library in ("hips", "jax"):
        return None  # they are compared on NumPy's functions alone
    import nn

    return nn


def build(library, expression, n, layer=None):
    rng, nn = np.random.default_rng(n), nn_of(library)
    names = {"nn": nn, "n": n}
    if layer:
        names["layer"] = eval(f"nn.{layer}", names)
        expression = f"layer({expression})" + " * x" * ("x" not in expression.replace("xp", "").replace("max", ""))
    # Squared, so that no library can skip the forward pass or hand back a broadcast 1.
    f = eval(f"lambda xp, x, y, eye: xp.sum(({expression}) ** 2)", names)
    return gradient_of(library, f, [*rng.uniform(0.1, 0.9, (2, n, n)), np.eye(n)])


def cases(library):
    for n in SIDES if library in LIBRARIES else ():
        for entry in EXPRESSIONS:
            ours, theirs = (entry, entry) if isinstance(entry, str) else entry
            expression = theirs if library == "pytorch" else ours
            yield f"{ours.replace('xp.', 'np.')} | {n}", lambda e=expression, n=n: build(library, e, n)
        for layer, x in LAYERS.items():
            yield f"nn.{layer} | {n}", lambda layer=layer, x=x, n=n: build(library, x, n, layer)
