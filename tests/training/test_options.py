"""The losses' options, fit's callback, and the global seed."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import JitError, Tensor, jit
from nn.training import loop

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).normal(size=(12, 3))
LABELS, SHARES, WEIGHT = np.arange(12) % 3, nn.softmax(X[::-1]), np.array([1.0, 2.0, 0.5])
PADDED = np.where(np.arange(12) % 4, LABELS, -100)
LOSSES = [
    (partial(nn.mse_loss, reduction="sum"), SHARES),
    (lambda z, y: nn.binary_cross_entropy(nn.sigmoid(z), y, weight=WEIGHT), SHARES),
    (partial(nn.binary_cross_entropy_with_logits, weight=WEIGHT, pos_weight=3), SHARES),
    (partial(nn.cross_entropy, weight=WEIGHT, reduction="sum"), SHARES),
    (partial(nn.cross_entropy, weight=[1, 2, 3], ignore_index=-100), PADDED),
    (partial(nn.cross_entropy, weight=WEIGHT, ignore_index=1), LABELS),
]


@pytest.fixture(params=["eager", "numpy", "numba"])
def backend(request, monkeypatch):
    """Has fit compile even a short run."""
    if request.param == "numba":
        pytest.importorskip("llvmlite")
        monkeypatch.setattr(loop, "WORTH_NATIVE_CODE", 0)
    monkeypatch.setattr(loop, "WORTH_COMPILING", 10**9 if request.param == "eager" else 0)
    return request.param


def start(lr=0.1):
    model = nn.MLP([3, 4, 3], "relu", rng=0)
    return model, nn.SGD(model.parameters(), lr, momentum=0.5)


def fit(model, optimizer, y=LABELS, **options):
    defaults = {"loss": nn.cross_entropy, "epochs": 5, "batch_size": 4, "rng": 0, "progress": False}
    return nn.fit(model, X, y, optimizer=optimizer, **defaults | options)


def weights(model):
    return np.concatenate([p.numpy().ravel() for p in model.parameters()])


@pytest.mark.parametrize(("loss", "y"), LOSSES)
def test_fit_with_options_is_the_plain_loop(loss, y, backend):
    (model, optimizer), (twin, by_hand), rng = start(), start(), np.random.default_rng(0)
    fit(model, optimizer, y, loss=loss)
    for rows in np.concatenate([rng.permutation(12) for _ in range(5)]).reshape(-1, 4):
        by_hand.zero_grad()
        loss(twin(X[rows]), y[rows]).backward()
        by_hand.step()
    assert_array_equal(weights(model), weights(twin))


@pytest.mark.parametrize(("loss", "y"), LOSSES)
def test_options_compile(loss, y, backend):
    w, pool = Tensor(np.ones(3), True), nn.AvgPool2d(3, 1, 1)

    def step(x, y):
        w.grad = None
        loss(pool((x * w)[None, None])[0, 0], y).backward()
        return w.grad

    compiled = step if backend == "eager" else jit(step, backend=backend)
    for rows in [slice(i, i + 5) for i in range(7)]:
        assert_allclose(compiled(X[rows], y[rows]).copy(), step(X[rows], y[rows]))
    assert backend == "eager" or "def step" in compiled.source


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("loss", "y"), LOSSES)
def test_options_keep_the_dtype(loss, y, dtype):
    assert loss(Tensor(X, True, dtype=dtype), y).dtype == dtype


@pytest.mark.parametrize("labels", [[0, -100, -100], [-100] * 3])
def test_ignored_rows_send_nothing_whatever_they_hold(labels):
    logits = Tensor([[0, 0], [np.nan, 1], [-np.inf, -np.inf]], True)
    loss = nn.cross_entropy(logits, labels, ignore_index=-100)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) * (labels[0] == 0))
    assert np.isfinite(logits.grad).all() and not logits.grad[1:].any()


def test_certain_and_right_costs_nothing():
    assert not nn.binary_cross_entropy_with_logits([np.inf, -np.inf], [1, 0], reduction="none").any()
    assert not nn.cross_entropy([[0, -np.inf]], [0], reduction="none").any()


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: nn.mse_loss(X, X, reduction=None), "'mean', 'sum' or 'none'"),
        (lambda: nn.cross_entropy(X, SHARES, reduction="avg"), "'mean', 'sum' or 'none'"),
        (lambda: nn.cross_entropy(X, LABELS, weight=[1, 2]), "each of 3 classes"),
        (lambda: nn.cross_entropy(X, LABELS, weight=[1, -2, 1]), "at least 0"),
        (lambda: nn.cross_entropy(X, PADDED), "row 0 has -100.*ignore_index"),
        (lambda: nn.cross_entropy(X, SHARES, ignore_index=0), "class numbers"),
        (lambda: nn.binary_cross_entropy(SHARES[:, :1], SHARES[:, :1], weight=np.ones(12)), "does not broadcast"),
        (lambda: fit(*start(), loss=partial(nn.cross_entropy, reduction="none")), "one number"),
        (lambda: fit(*start(), np.r_[PADDED[:-1], -1], loss=LOSSES[4][0]), "Row 11 of the training data"),
        (lambda: fit(*start(), callback=[print]), "one function"),
    ],
)
def test_a_bad_option_is_named(slip, message):
    with pytest.raises((ValueError, TypeError), match=message):
        slip()


def test_fit_sees_through_partial():
    model, loss = nn.MLP([3, 3], output="softmax"), partial(nn.cross_entropy, weight=WEIGHT)
    optimizer = nn.Adam(model.parameters())
    assert loop._is_all_ours(model, loss, optimizer)
    with pytest.warns(UserWarning, match="ends in a softmax"):
        fit(model, optimizer, loss=loss)


def meddle(model, optimizer, epochs):
    optimizer.lr *= 0.5
    optimizer.momentum = 0.5 if epochs < 3 else 0.25
    model[0].weight.data *= 0.9
    model[0].bias.requires_grad = epochs < 2


def test_a_callback_is_like_code_between_epochs(backend):
    ours, twin, rng = start(), start(), np.random.default_rng(0)
    history = fit(*ours, callback=lambda history: meddle(*ours, len(history.loss)))
    for epoch in range(5):
        fit(*twin, epochs=1, rng=rng)
        meddle(*twin, epoch + 1)
    assert history.stopped is None
    assert_array_equal(weights(ours[0]), weights(twin[0]))


def test_stopping_early_is_a_shorter_run():
    ours, twin = start(), start()
    history = fit(*ours, epochs=50, validation=(X, LABELS), callback=lambda history: len(history.val_loss) == 5)
    assert history.loss == fit(*twin).loss and "callback" in history.stopped
    assert_array_equal(weights(ours[0]), weights(twin[0]))
    assert "learning-rate-too-high" not in [
        f.code for f in nn.diagnose(ours[0], X, LABELS, loss=nn.cross_entropy, history=history)
    ]


def test_a_callback_runs_in_eval_mode_and_training_does_not():
    (model, optimizer), modes = start(), []
    fit(model, optimizer, callback=lambda history: modes.append(model.training))
    assert modes == [False] * 5 and model.training


def test_rewinding_keeps_what_callbacks_did(backend):
    ours, twin = start(), start()

    def schedule(model, optimizer, history):
        optimizer.lr *= 0.5
        model[0].weight.data *= 0.9 if len(history.loss) < 3 else np.nan

    with pytest.warns(RuntimeWarning, match="Stopped in epoch 3"):
        fit(*ours, batch_size=None, callback=partial(schedule, *ours))
    fit(*twin, batch_size=None, epochs=2, callback=partial(schedule, *twin))
    assert_array_equal(weights(ours[0]), weights(twin[0]))
    assert ours[1].lr == twin[1].lr


def test_the_global_seed_repeats_a_run():
    def run(seed):
        np.random.seed(seed)
        model = nn.Sequential(nn.MLP([3, 3]), nn.Dropout(), nn.Linear(3, 3))
        model.spare = nn.Embedding(2, 2), nn.Conv2d(1, 1, 2)
        assert not np.array_equal(model[0][0].weight.data, model[2].weight.data)
        fit(model, nn.Adam(model.parameters()), rng=None)
        return weights(model)

    assert_array_equal(run(0), run(0))
    assert (run(0) != run(1)).any()


@pytest.mark.parametrize("make", [lambda: nn.Linear(3, 3), nn.Dropout])
def test_jit_does_not_freeze_a_layer_that_is_made_afresh(make):
    with pytest.raises(JitError, match="would be frozen"):
        jit(lambda x: make()(Tensor(x)))(X)
