"""Every activation, layer and loss against finite differences, and against PyTorch where it is installed."""

import copy
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nn
from autograd import Tensor
from autograd.testing import arrays, check_op, shapes

sizes = st.sampled_from([2, 3, 1])
dtypes = st.sampled_from([np.float64, np.float32])


class Case(NamedTuple):
    ours: Any
    theirs: Any  # given torch.nn.functional and the operands
    operands: list


def with_weights(layer):
    """The layer as a function of its input and its parameters."""

    def call(x, *weights):
        twin = copy.copy(layer)
        for (name, _), weight in zip(layer.named_parameters(), weights, strict=True):
            setattr(twin, name, weight if isinstance(weight, Tensor) else Tensor(weight))
        return twin(x)

    return call


def layer_case(draw, layer, shape, theirs):
    dtype = [draw(dtypes)]
    weights = [draw(arrays(p.shape, dtypes=dtype)) for p in layer.parameters()]
    return Case(with_weights(layer), theirs, [draw(arrays(shape, dtypes=dtype)), *weights])


def elementwise(ours, theirs):
    return lambda draw: Case(ours, lambda F, x: getattr(F, theirs)(x), [draw(arrays(low=-5, high=5))])


def along_an_axis(ours, theirs):
    def case(draw):
        x = draw(arrays(shapes(min_dims=1, min_side=1)))
        axis = draw(st.integers(-x.ndim, x.ndim - 1))
        return Case(lambda x: ours(x, axis), lambda F, x: getattr(x, theirs)(axis), [x])

    return case


def linear(draw):
    layer = nn.Linear(draw(sizes), draw(sizes), bias=draw(st.booleans()))
    shape = (*draw(shapes(max_dims=2, min_side=1)), len(layer.weight))
    return layer_case(draw, layer, shape, lambda F, x, weight, *bias: F.linear(x, weight.T, *bias))


def embedding(draw):
    indices = (draw(arrays(low=0, high=2.9))).astype(int)
    table = draw(arrays((3, draw(sizes))))
    return Case(with_weights(nn.Embedding(*table.shape)), lambda F, *args: F.embedding(*args), [indices, table])


def dropout(draw):
    x, p = draw(arrays()), draw(st.sampled_from([0.5, 0.1, 0, 1]))
    scale = np.asarray(nn.Dropout(p, rng=0)(np.ones_like(x)))
    return Case(lambda x: nn.Dropout(p, rng=0)(x), lambda F, x: x * x.new_tensor(scale), [x])


def flatten(draw):
    return Case(nn.Flatten(), lambda F, x: x.flatten(1), [draw(arrays(shapes(min_dims=2)))])


def layer_norm(draw):
    dim = draw(st.sampled_from([(3,), (4,), (2, 2)]))
    shape = (*draw(shapes(max_dims=2, min_side=1, max_side=2)), *dim)
    return layer_case(draw, nn.LayerNorm(dim), shape, lambda F, x, *weights: F.layer_norm(x, dim, *weights))


def batch_norm(draw):
    shape, training = (3, draw(sizes), *draw(shapes(max_dims=2, min_side=1, max_side=2))), not draw(st.booleans())
    layer = nn.BatchNorm(shape[1], dtype=np.float32).train(training)
    mean, variance = layer.running_mean.data, layer.running_var.data = np.full((2, shape[1]), [[0.5], [0.9375]])
    layer.eps = 0.0625  # so that the float32 statistics are exact in either dtype

    def theirs(F, x, *weights):
        return F.batch_norm(x, x.new_tensor(mean), x.new_tensor(variance), *weights, training, eps=layer.eps)

    return layer_case(draw, layer, shape, theirs)


def images_for(draw, channels, kernel, padding):
    sides = [max(k - 2 * pad, 1) + draw(st.sampled_from([2, 1, 0, 3])) for k, pad in zip(kernel, padding, strict=True)]
    return (draw(st.sampled_from([2, 1])), channels, *sides)


def conv2d(draw):
    kernel, stride, padding = (draw(st.tuples(side, side)) for side in (sizes, sizes, st.integers(0, 2)))
    channels = st.sampled_from([2, 1])
    layer = nn.Conv2d(draw(channels), draw(channels), kernel, stride, padding, bias=not draw(st.booleans()))
    shape = images_for(draw, layer.weight.shape[1], kernel, padding)
    return layer_case(draw, layer, shape, lambda F, *args: F.conv2d(*args, stride=stride, padding=padding))


def max_pool2d(draw):
    kernel, stride = draw(st.tuples(sizes, sizes)), draw(st.none() | st.tuples(sizes, sizes))
    padding = tuple(draw(st.integers(0, k // 2)) for k in kernel)
    layer, shape = nn.MaxPool2d(kernel, stride, padding), images_for(draw, 2, kernel, padding)
    return layer_case(draw, layer, shape, lambda F, x: F.max_pool2d(x, kernel, stride, padding))


def avg_pool2d(draw):
    kernel, stride = draw(st.tuples(sizes, sizes)), draw(st.none() | st.tuples(sizes, sizes))
    padding = tuple(draw(st.integers(0, k // 2)) for k in kernel)
    layer, shape = nn.AvgPool2d(kernel, stride, padding), images_for(draw, 2, kernel, padding)
    return layer_case(draw, layer, shape, lambda F, x: F.avg_pool2d(x, kernel, stride, padding))


def loss_options(draw, like, *weights):
    """Our options, and a function that gives PyTorch's."""
    ours = {name: draw(arrays(like.shape[-1:], 0.5, 2, [like.dtype])) for name in weights if draw(st.booleans())}
    reduction = {"reduction": draw(st.sampled_from(["mean", "sum", "none"]))}
    return ours | reduction, lambda x: {name: x.new_tensor(weight) for name, weight in ours.items()} | reduction


def paired_loss(name, low, high, *weights):
    def case(draw):
        prediction = draw(arrays(shapes(min_side=1), low, high))
        target = draw(arrays(prediction.shape, 0.1, 0.9, [prediction.dtype]))
        ours, theirs = loss_options(draw, prediction, *weights)
        loss = functools.partial(getattr(nn, name), **ours)
        return Case(loss, lambda F, x, y: getattr(F, name)(x, y, **theirs(x)), [prediction, target])

    return case


def cross_entropy(draw):
    logits = draw(arrays((*draw(shapes(max_dims=2, min_side=1)), 3), -4, 4))
    if draw(st.booleans()):
        target = draw(arrays(logits.shape, 0.1, 0.9, [logits.dtype]))
    else:
        target = draw(arrays(logits.shape[:-1], 0, 2.9)).astype(int)

    ours, options = loss_options(draw, logits, "weight")
    ignored = {"ignore_index": 1} if target.dtype.kind == "i" and (target != 1).any() and draw(st.booleans()) else {}

    def theirs(F, logits, target):
        target = target.reshape((-1, 3) if target.is_floating_point() else -1)
        out = F.cross_entropy(logits.reshape(-1, 3), target, **options(logits), **ignored)
        return out.reshape(logits.shape[:-1]) if out.ndim else out

    return Case(functools.partial(nn.cross_entropy, **ours, **ignored), theirs, [logits, target])


CASES = {
    **{name: elementwise(getattr(nn, name), name) for name in ("sigmoid", "relu", "leaky_relu", "gelu", "softplus")},
    **{
        name: elementwise(getattr(nn, name)(), name.lower()) for name in ("Tanh", "Sigmoid", "ReLU", "GELU", "Softplus")
    },
    **{name: along_an_axis(getattr(nn, name), name) for name in ("softmax", "log_softmax", "logsumexp")},
    "LeakyReLU": elementwise(nn.LeakyReLU(), "leaky_relu"),
    "Softmax": along_an_axis(lambda x, axis: nn.Softmax(axis)(x), "softmax"),
    "Linear": linear,
    "Embedding": embedding,
    "Dropout": dropout,
    "Flatten": flatten,
    "LayerNorm": layer_norm,
    "BatchNorm": batch_norm,
    "Conv2d": conv2d,
    "MaxPool2d": max_pool2d,
    "AvgPool2d": avg_pool2d,
    "mse_loss": paired_loss("mse_loss", -2, 2),
    "binary_cross_entropy": paired_loss("binary_cross_entropy", 0.1, 0.9, "weight"),
    "binary_cross_entropy_with_logits": paired_loss("binary_cross_entropy_with_logits", -4, 4, "weight", "pos_weight"),
    "cross_entropy": cross_entropy,
}


def test_every_layer_and_loss_has_a_case():
    homes = {f"nn.layers.{name}" for name in ("activations", "images", "basic", "normalisation")} | {
        "nn.training.losses"
    }
    assert {name for name in nn.__all__ if getattr(nn, name).__module__ in homes} == {*CASES, "MLP", "Sequential"}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_first_and_second_derivatives(name, data):
    case = CASES[name](data.draw)
    check_op(case.ours, *case.operands)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_values_and_gradients_match_pytorch(name, data):
    torch = pytest.importorskip("torch")
    case = CASES[name](data.draw)
    ours = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in case.operands]
    theirs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in case.operands]
    out, expected = case.ours(*ours), case.theirs(torch.nn.functional, *theirs)
    g = np.random.default_rng(0).normal(size=out.shape).astype(out.dtype)
    out.backward(g)
    expected.backward(torch.tensor(g))
    tolerance = 1e-11 if out.dtype == np.float64 else 1e-4
    pairs = [(a.grad, b.grad) for a, b in zip(ours, theirs, strict=True) if a.requires_grad]
    for a, b in [(out.numpy(), expected.detach()), *pairs]:
        np.testing.assert_allclose(a, b.numpy(), rtol=tolerance, atol=tolerance, strict=True)


@given(st.data())
def test_convolution_is_the_sum_over_each_window(data):
    kernel, stride, padding = (data.draw(st.tuples(side, side)) for side in (sizes, sizes, st.integers(0, 4)))
    layer = nn.Conv2d(2, 3, kernel, stride, padding, rng=0)
    layer.bias.data[:] = 1, 2, 3
    x = data.draw(arrays(images_for(data.draw, 2, kernel, padding)))
    padded = np.pad(x, [(0, 0), (0, 0), *[(pad, pad) for pad in padding]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))[:, :, :: stride[0], :: stride[1]]
    expected = np.einsum("nchwij,ocij->nohw", windows, layer.weight.data) + layer.bias.data[:, None, None]
    np.testing.assert_allclose(layer(x).numpy(), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize(("dtype", "lowest", "tolerance"), [(np.float64, -37, 1e-12), (np.float32, -12, 1e-6)])
def test_gelu_is_exact_far_into_its_tail(dtype, lowest, tolerance):
    x = np.linspace(lowest, 12, 5003, dtype=dtype)
    expected = [z * math.erfc(-z / math.sqrt(2)) / 2 for z in x.tolist()]
    np.testing.assert_allclose(nn.gelu(x), expected, rtol=tolerance)
    np.testing.assert_array_equal(
        nn.gelu(np.array([np.nan, np.inf, 1e30, -1e30], dtype)), dtype([np.nan, np.inf, 1e30, 0])
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("f", "value", "slope"),
    [
        (nn.sigmoid, [0, 1], [0, 0]),
        (nn.softplus, [0, 1000], [0, 1]),
        (nn.gelu, [0, 1000], [0, 1]),
        (nn.softmax, [0, 1], [0, 0]),
        (nn.log_softmax, [-2000, 0], [1, -1]),
        (nn.logsumexp, 1000, [0, 1]),
        (lambda z: nn.cross_entropy(z[None], [0]), 2000, [-1, 1]),
        (lambda z: nn.cross_entropy(z[None], [1]), 0, [0, 0]),
        (lambda z: nn.cross_entropy(z[None], [[0.5, 0.5]]), 1000, [-0.5, 0.5]),
        (lambda z: nn.binary_cross_entropy_with_logits(z, [1, 0]), 1000, [-0.5, 0.5]),
        (lambda z: nn.binary_cross_entropy_with_logits(z, [0, 1]), 0, [0, 0]),
        (lambda z: nn.binary_cross_entropy(nn.sigmoid(z), [1, 0]), 100, [0, 0]),
        (lambda z: nn.mse_loss(z, [0, 0]), 1e6, [-1000, 1000]),
    ],
)
def test_huge_logits(f, value, slope, dtype):
    z = Tensor([-1000, 1000], requires_grad=True, dtype=dtype)
    out = f(z)
    out.sum().backward()
    assert (out.dtype, out.tolist(), z.grad.tolist()) == (dtype, value, slope)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 35, -35, 200, -200])
@pytest.mark.parametrize("f", [nn.relu, nn.softplus, nn.softmax])
def test_a_large_batch_gives_what_its_rows_give(f, offset, dtype):
    x = (np.random.default_rng(0).normal(size=(60, 50)) + offset).astype(dtype)
    spoiled = x.copy()
    spoiled[0, :2] = np.nan, -np.inf
    for batch in (x, spoiled):
        np.testing.assert_allclose(f(batch), [f(row) for row in batch], rtol=20 * np.finfo(dtype).eps, strict=True)


def test_logsumexp_of_infinities_and_over_several_axes():
    assert nn.logsumexp([[-np.inf, -np.inf], [np.inf, 0], [-np.inf, 3]]).tolist() == [-np.inf, np.inf, 3]
    x = np.arange(8.0).reshape(2, 2, 2)
    for axis in (None, (0, 2)):
        np.testing.assert_allclose(nn.logsumexp(Tensor(x), axis), np.log(np.exp(x).sum(axis)), strict=True)


@pytest.mark.parametrize("f", [nn.gelu, nn.softplus, nn.sigmoid, nn.relu, nn.leaky_relu])
def test_an_unused_nan_sends_back_zero(f):
    x = Tensor([np.nan, 1.0], requires_grad=True)
    f(x)[1].backward()
    assert x.grad[0] == 0 < x.grad[1]


@pytest.mark.parametrize("stride", [2, 3])
def test_ties_in_pooling_share_the_gradient(stride):
    x = Tensor([[[[1.0, 1], [1, 0]]]], requires_grad=True)
    nn.MaxPool2d(2, stride)(x).sum().backward()
    np.testing.assert_allclose(x.grad[0, 0], [[1 / 3, 1 / 3], [1 / 3, 0]])


def test_dropout_keeps_the_mean_draws_afresh_and_rests_in_eval_mode():
    layer, x = nn.Dropout(0.25, rng=0), np.ones(20_000, np.float32)
    first, second = layer(x), layer(x)
    assert set(first) == {0, np.float32(4 / 3)}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert not np.array_equal(first, second)
    assert np.array_equal(layer.eval()(x), x)


def test_batch_norm_tracks_the_unbiased_variance_only_in_training():
    layer, x = nn.BatchNorm(2), np.random.default_rng(0).normal(5, 3, (4, 2, 3))
    layer(Tensor(x, requires_grad=True))
    layer.eval()(x)
    np.testing.assert_allclose(layer.running_mean.data, 0.1 * x.mean((0, 2)))
    np.testing.assert_allclose(layer.running_var.data, 0.9 + 0.1 * x.var((0, 2), ddof=1))
    assert not layer.running_mean.requires_grad


def test_layer_norm_survives_a_large_offset_and_a_constant_row():
    x = Tensor([[1e4 - 1, 1e4 + 1], [3, 3]], requires_grad=True, dtype=np.float32)
    out = nn.LayerNorm(2, dtype=np.float32)(x)
    out[:, 0].sum().backward()
    np.testing.assert_allclose(out.numpy(), [[-1, 1], [0, 0]], atol=1e-4)
    assert np.isfinite(x.grad).all()


@pytest.mark.parametrize(("activation", "variance"), [("tanh", 2 / 400), ("relu", 2 / 100), ("gelu", 2 / 100)])
def test_initialisation_suits_the_activation(activation, variance):
    assert nn.MLP([100, 300, 1], activation, rng=0)[0].weight.data.var() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(2, 3)(np.ones((4, 5))), ValueError, r"\(rows, 2\), not \(4, 5\)"),
        (lambda: nn.Linear(2, 0), ValueError, "fan_out must be at least 1"),
        (lambda: nn.Linear(2.5, 1), TypeError, "fan_in must be a whole number"),
        (lambda: nn.MLP([2, 1], "swish"), ValueError, "Unknown activation"),
        (lambda: nn.Sequential(nn.ReLU), TypeError, "one by one"),
        (lambda: nn.Embedding(3, 2)([0, 3]), IndexError, "0 to 2, but was asked for 3"),
        (lambda: nn.Embedding(3, 2)([-1]), IndexError, "asked for -1"),
        (lambda: nn.Embedding(3, 2)([0.5]), TypeError, "integers"),
        (lambda: nn.Dropout(1.5), ValueError, "probability"),
        (lambda: nn.Flatten()(np.ones(3)), ValueError, "batch"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 1))), ValueError, r"ends in \(3,\)"),
        (lambda: nn.LayerNorm(3, dtype=int), TypeError, "floating-point"),
        (lambda: nn.BatchNorm(3)(np.ones((3, 1))), ValueError, r"\(N, 3, ...\)"),
        (lambda: nn.BatchNorm(3)(np.ones((1, 3))), ValueError, "model.eval"),
        (lambda: nn.Conv2d(3, 1, 2)(np.ones((1, 5, 5, 3))), ValueError, r"\(N, 3, H, W\)"),
        (lambda: nn.Conv2d(1, 1, 5)(np.ones((1, 1, 4, 9))), ValueError, "does not fit"),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1), ValueError, "padding must be at least 0"),
        (lambda: nn.MaxPool2d(2, padding=2), ValueError, "at most half"),
        (lambda: nn.mse_loss(np.ones((4, 1)), np.ones(4)), ValueError, r"\(4, 1\).*\(4,\)"),
        (lambda: nn.mse_loss(np.ones(0), np.ones(0)), ValueError, "empty"),
        (lambda: nn.binary_cross_entropy([0.5, 1.5], [0, 1]), ValueError, "row 1 has 1.5"),
        (lambda: nn.binary_cross_entropy([0.5, 0.5], [0, 2]), ValueError, "row 1 has 2"),
        (lambda: nn.binary_cross_entropy_with_logits([0.5, 0.5], [-1, 1]), ValueError, "row 0 has -1"),
        (lambda: nn.binary_cross_entropy_with_logits([0.5], [np.nan]), ValueError, "row 0 has nan"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [0, 3]), ValueError, "row 1 has 3"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [-1, 0]), ValueError, "row 0 has -1"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [0, 0.5]), ValueError, "row 1 has 0.5"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [[0], [1]]), ValueError, r"shape \(2,\)"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), ["cat", "dog"]), TypeError, "class numbers"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
