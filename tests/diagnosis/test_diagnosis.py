"""`nn.diagnose` names each fault, stays silent on healthy networks, and changes nothing."""

import pickle

import numpy as np
import pytest
from sklearn import datasets

import autograd
import nn
from nn.reference import XOR_INPUTS, XOR_TARGETS, xor_weights

pytestmark = pytest.mark.filterwarnings("ignore:Stopped in epoch")


def codes(model, X=XOR_INPUTS, y=XOR_TARGETS, loss=nn.mse_loss, history=None):
    return [finding.code for finding in nn.diagnose(model, X, y, loss=loss, history=history)]


def train(model, lr, epochs, X=XOR_INPUTS, y=XOR_TARGETS, loss=nn.mse_loss, optimizer=nn.SGD, **options):
    optimizer = optimizer(model.parameters(), lr)
    return nn.fit(model, X, y, loss=loss, optimizer=optimizer, epochs=epochs, rng=0, progress=False, **options)


def standardised(X):
    return (X - X.mean(0)) / X.std(0)


def with_weights(model, scale):
    rng = np.random.default_rng(0)
    for weight in model.parameters()[::2]:
        weight.data = scale * rng.standard_normal(weight.shape)
    return model


class ByHand(nn.Module):
    """The lesson's network, from raw Parameters and plain functions."""

    def __init__(self, activation=np.tanh, weights=None):
        self.W1, self.b1, self.W2, self.b2 = map(nn.Parameter, weights or xor_weights())
        self.activation = activation

    def forward(self, x):
        return nn.sigmoid(self.activation(x @ self.W1 + self.b1) @ self.W2 + self.b2)


class InColumns(ByHand):
    def forward(self, x):
        return nn.sigmoid(self.W2.T @ self.activation(self.W1.T @ x.T + self.b1.T) + self.b2).T


class WithEinsum(ByHand):
    def forward(self, x):
        return nn.sigmoid(np.dot(self.activation(np.einsum("ni,ih->nh", x, self.W1) + self.b1), self.W2) + self.b2)


class RowByRow(ByHand):
    def forward(self, x):
        out = np.zeros_like(self.b2, shape=(len(x), 1))
        for i, row in enumerate(x):
            out[i] = nn.sigmoid(self.activation(row @ self.W1 + self.b1[0]) @ self.W2 + self.b2[0])
        return out


class Residual(nn.Module):
    """A block whose branch starts at zero, as is often done on purpose."""

    def __init__(self, width):
        self.branch = nn.Sequential(nn.LayerNorm(width), *nn.MLP([width, width, width], "relu", rng=0))
        self.branch[-1].weight.data[...] = 0

    def forward(self, x):
        return x + self.branch(x)


RELUS = [
    nn.relu,
    nn.ReLU(),
    lambda z: nn.ReLU()(z),
    lambda z: np.maximum(z, 0),
    lambda z: np.maximum(0, z),
    lambda z: np.where(z > 0, z, 0),
    lambda z: z * (z > 0),
    lambda z: z.clip(0),
]
STYLES = [ByHand, InColumns, WithEinsum]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("activation", [np.tanh, nn.relu, nn.sigmoid])
@pytest.mark.parametrize("value", [0, 0.5])
def test_symmetric_weights(style, activation, value):
    model = style(activation, [np.full_like(w, value) for w in xor_weights()])
    assert codes(model)[0] == "symmetric-weights"
    assert "dead-units" not in codes(model)
    first = nn.diagnose(model, XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss, history=train(model, 0.5, 50))[0]
    assert (first.code, first.layer) == ("symmetric-weights", "W1")


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("relu", RELUS)
def test_dead_units_however_spelled(style, relu):
    model = style(relu)
    assert codes(model) == []
    model.W1.data[...], model.b1.data[...] = -1, -0.5
    (finding,) = nn.diagnose(model, XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss)
    assert finding.code == "dead-units"
    assert finding.evidence.startswith("8 of 8")


def test_dead_channels():
    X, y = datasets.load_digits(return_X_y=True)
    model = nn.Sequential(nn.Conv2d(1, 5, 3, rng=0), nn.ReLU(), nn.Flatten(), nn.Linear(180, 10, rng=0))
    model[0].bias.data[...] = -20
    (finding,) = nn.diagnose(model, X.reshape(-1, 1, 8, 8) / 16, y, loss=nn.cross_entropy)
    assert (finding.code, finding.layer, finding.evidence[:6]) == ("dead-units", "1", "5 of 5")


def test_a_misshaped_target():
    with pytest.raises(ValueError, match="shape"):
        codes(ByHand(), y=XOR_TARGETS.ravel())
    assert codes(ByHand(), y=XOR_TARGETS.ravel(), loss=lambda p, y: np.mean((p - y) ** 2)) == ["broadcast-target"]
    assert codes(ByHand(), loss=lambda p, y: np.mean((p - y) ** 2)) == []


@pytest.mark.parametrize("activation", [np.tanh, nn.sigmoid, lambda z: 1 / (1 + np.exp(-z))])
def test_saturated_units(activation):
    model = ByHand(activation)
    model.W1.data *= 50
    assert codes(model)[0] == "saturated-units"


def test_vanishing_and_exploding_gradients():
    sizes = [2, *[32] * 10, 1]
    assert codes(nn.MLP(sizes, "sigmoid", rng=0)) == ["vanishing-gradients"]
    assert codes(with_weights(nn.MLP(sizes, "tanh"), 0.01)) == ["vanishing-gradients"]
    assert codes(with_weights(nn.MLP(sizes, "relu"), 1)) == ["exploding-gradients"]
    assert codes(with_weights(nn.MLP(sizes, "relu", "sigmoid"), 1))[0] == "exploding-gradients"
    assert codes(with_weights(nn.MLP(sizes, "relu", dtype=np.float32), 1e5)) == ["exploding-gradients"]  # overflows
    assert codes(nn.MLP(sizes, "relu", rng=0)) == []


def test_no_nonlinearity():
    assert codes(nn.MLP([2, 8, 8, 1], None, "sigmoid", rng=0)) == ["no-nonlinearity"]
    assert codes(ByHand(lambda z: 0.5 * z)) == ["no-nonlinearity"]
    assert codes(ByHand(nn.Sequential(nn.BatchNorm(8), nn.Dropout(0.1, rng=0)))) == ["no-nonlinearity"]
    assert codes(ByHand(np.sin)) == codes(ByHand(lambda z: z * z)) == []
    assert codes(nn.Sequential(nn.Linear(2, 2, rng=0), nn.MLP([2, 8, 1], rng=0))) == []


def test_unscaled_inputs():
    X, y = datasets.load_wine(return_X_y=True)
    model, scaled = nn.MLP([13, 16, 3], rng=0), standardised(X)
    assert codes(model, X, y, nn.cross_entropy)[:2] == ["unscaled-inputs", "saturated-units"]
    for bad in (scaled * 1e-4, scaled * np.r_[1e-4, np.ones(12)], scaled + 100):
        assert codes(model, bad, y, nn.cross_entropy)[0] == "unscaled-inputs"
    for own_scaling in (standardised, nn.BatchNorm(13)):
        assert codes(nn.Sequential(own_scaling, model), X, y, nn.cross_entropy) == []


@pytest.mark.parametrize(
    ("lr", "epochs", "expected"),
    [
        (50, 500, ["learning-rate-too-high"]),
        (1e-4, 200, ["learning-rate-too-low"]),
        (0.5, 5, ["not-learning"]),
        (0.5, 5000, []),
    ],
)
def test_learning_rates_on_xor(lr, epochs, expected):
    model = ByHand()
    assert codes(model, history=train(model, lr, epochs))[:1] == expected


@pytest.mark.parametrize(
    ("lr", "epochs", "expected"),
    [
        (1.2, 20, ["learning-rate-too-high"]),
        (1.2, 1100, ["learning-rate-too-high"]),
        (1e-3, 200, ["learning-rate-too-low"]),
        (0.3, 200, []),
    ],
)
def test_learning_rates_on_a_line_from_zero(lr, epochs, expected):
    x = np.linspace(-1, 1, 20)[:, None]
    y = 3 * x + 2 + np.random.default_rng(0).normal(0, 0.1, x.shape)
    model = with_weights(nn.Linear(1, 1), 0)
    assert codes(model, x, y, history=train(model, lr, epochs, x, y)) == expected


def test_a_rate_that_wrecks_the_first_epoch():
    X, y = datasets.load_digits(return_X_y=True)
    model = nn.MLP([64, 16, 16, 10], "sigmoid", rng=0)
    history = train(model, 1.0, 4, X / 16, y, nn.cross_entropy, nn.Adam, batch_size=32)
    assert codes(model, X / 16, y, nn.cross_entropy, history)[:2] == ["learning-rate-too-high", "saturated-units"]


def test_a_converged_loss_is_not_a_crawl():
    X, y = datasets.load_diabetes(return_X_y=True)
    X, y, model = standardised(X), standardised(y[:, None]), nn.Linear(10, 1, rng=0)
    for _ in range(2):  # the second history is flat throughout
        assert codes(model, X, y, history=train(model, 0.1, 200, X, y)) == []


def test_overfitting():
    X, y = datasets.load_diabetes(return_X_y=True)
    X, y, model = standardised(X), standardised(y[:, None]), nn.MLP([10, 64, 1], "relu", rng=0)
    history = train(model, 0.01, 150, X[:60], y[:60], optimizer=nn.Adam, validation=(X[60:], y[60:]))
    assert codes(model, X[:60], y[:60], history=history) == ["overfitting"]


def test_histories_from_other_loops():
    assert codes(ByHand(), history=nn.History([0.3, 40.0, np.inf, np.nan])) == ["learning-rate-too-high"]
    assert codes(ByHand(), history=nn.History(stopped="Interrupted in epoch 0.")) == []


@pytest.mark.parametrize("activation", ["tanh", "relu", "sigmoid", "gelu"])
@pytest.mark.parametrize("hidden", [[], [16], [64, 32, 16]])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_healthy_networks_on_real_data(name, hidden, activation):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = (X[:400] / 16, y[:400]) if name == "digits" else (standardised(X), y)
    model = nn.MLP([X.shape[1], *hidden, y.max() + 1], activation, rng=len(name), dtype=np.float32)
    assert codes(model, X, y, nn.cross_entropy) == []
    history = train(model, 0.01, 6, X, y, nn.cross_entropy, nn.Adam, batch_size=64)
    assert codes(model, X, y, nn.cross_entropy, history) == []


def frozen(model):
    for parameter in model.parameters():
        parameter.requires_grad = False
    return model


BODIES = {
    "convolution": lambda: [
        lambda x: x.reshape(-1, 1, 8, 8) / 16,
        *(nn.Conv2d(1, 2, 3, padding=1, rng=0), nn.BatchNorm(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
    ],
    "embedding": lambda: [nn.Embedding(17, 2, rng=0), lambda x: x[:, 24:40], nn.Flatten()],
    "residual": lambda: [nn.BatchNorm(64), nn.Linear(64, 32, rng=0), Residual(32), nn.Dropout(0.2, rng=0)],
    "frozen": lambda: [lambda x: x / 16, frozen(nn.Linear(64, 32, rng=0)), nn.ReLU()],
    "checkpoint": lambda: [lambda x: x / 16, autograd.checkpoint(nn.MLP([64, 32, 32], "relu", "relu", rng=0))],
}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("head_scale", [0, 0.2])
def test_healthy_networks_of_other_kinds(body, head_scale):
    X, y = (array[:200].astype(int) for array in datasets.load_digits(return_X_y=True))
    model = nn.Sequential(*BODIES[body](), with_weights(nn.Linear(32, 10), head_scale))
    assert codes(model, X, y, nn.cross_entropy) == []
    history = train(model, 0.01, 4, X, y, nn.cross_entropy, nn.Adam, batch_size=50)
    assert codes(model.eval(), X, y, nn.cross_entropy, history) == []


def test_a_model_that_takes_one_row_at_a_time():
    assert codes(RowByRow()) == codes(RowByRow(nn.relu)) == []
    model = RowByRow(nn.relu)
    model.b1.data[...] = -0.01  # every unit is off for the first row alone
    assert codes(model) == []
    model.b1.data[...] = -9
    assert nn.diagnose(model, XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss)[0].evidence.startswith("8 of 8")
    assert codes(RowByRow(lambda z: z)) == ["no-nonlinearity"]


class Stateful(nn.Module):
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm(8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, 1))
        self.sizes = []

    def forward(self, x):
        self.sizes.append(len(x))
        self.last = self.net(x)
        return self.last


@pytest.mark.parametrize("training", [True, False])
def test_nothing_changes(training):
    model = Stateful().train(training)
    loss = nn.mse_loss(model(XOR_INPUTS), XOR_TARGETS)
    loss.backward()
    weight = model.net[0].weight
    before, gradient, running_mean = pickle.dumps(model), weight.grad, model.net[1].running_mean
    codes(model, XOR_INPUTS.astype(int))
    with pytest.raises(ValueError, match="shape"):
        codes(model, y=XOR_TARGETS.ravel())
    assert pickle.dumps(model) == before
    assert weight.grad is gradient
    assert model.net[1].running_mean is running_mean
    once = gradient.copy()
    loss.backward()  # its graph is still whole
    np.testing.assert_array_equal(weight.grad, 2 * once)


def test_the_report():
    zero = ByHand(weights=[0 * w for w in xor_weights()])
    with autograd.no_grad():
        findings = nn.diagnose(zero, XOR_INPUTS.tolist(), XOR_TARGETS.tolist(), loss=nn.mse_loss)
    assert str(findings).startswith("1. symmetric-weights at layer W1\n   8 of 8 units")
    assert "Cure: Start from random weights" in str(findings)
    healthy = nn.diagnose(ByHand(), XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss)
    assert healthy == []
    assert str(healthy) == "No problems found."


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"nn\.Module"):
        codes(np.tanh)
    with pytest.raises(TypeError, match="loss must be"):
        codes(ByHand(), loss="mse")
    with pytest.raises(TypeError, match=r"nn\.History"):
        codes(ByHand(), history=[0.3, 0.2])
    with pytest.raises(ValueError, match="4 rows but y has 3"):
        codes(ByHand(), y=XOR_TARGETS[:3])
    with pytest.raises(ValueError, match="one number"):
        codes(ByHand(), loss=lambda p, y: p - y)
    with pytest.raises(ValueError, match="no parameter"):
        codes(frozen(ByHand()))
    y = np.zeros(3000, int)
    y[2500] = 7
    with pytest.raises(ValueError, match="row 2500"):
        codes(nn.Linear(1, 2), np.ones((3000, 1)), y, nn.cross_entropy)


def test_slicing_hides_no_missing_activation():
    model = nn.Sequential(nn.Linear(2, 16, rng=0), lambda h: h[:, :8], nn.Linear(8, 1, rng=1))
    assert [found.code for found in nn.diagnose(model, XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss)] == [
        "no-nonlinearity"
    ]


def test_an_embedding_counts_as_a_layer():
    layers = [layer for seed in range(12) for layer in (nn.Linear(8, 8, rng=seed), nn.Sigmoid())]
    model, tokens = nn.Sequential(nn.Embedding(8, 8, rng=0), *layers[:-1]), np.arange(8)
    (found,) = nn.diagnose(model, tokens, tokens, loss=nn.cross_entropy)
    assert (found.code, found.layer) == ("vanishing-gradients", "0.weight")
