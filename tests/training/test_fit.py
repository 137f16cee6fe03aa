import copy
import gc
import itertools
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nn
from autograd import jit

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(22, 3))
LABELS = X.argmax(1)
TARGETS = X.sum(1, keepdims=True)


def network(rng=0, outputs=3):
    rng = np.random.default_rng(rng)
    layers = nn.Linear(3, 6, rng=rng), nn.BatchNorm(6), nn.Dropout(0.2, rng=rng), nn.Linear(6, outputs, rng=rng)
    return nn.Sequential(*layers)


def fit(model, X=X, y=LABELS, **options):
    defaults = {"loss": nn.cross_entropy, "optimizer": nn.Adam(model.parameters()), "epochs": 2, "progress": False}
    return nn.fit(model, X, y, **defaults | options)


def by_hand(model, optimizer, loss, y, batch_size, rng):
    """The four-line loop. Yields each batch's loss and size, before its update."""
    while True:
        order = rng.permutation(len(X)) if batch_size else np.arange(len(X))
        for rows in np.split(order, range(batch_size, len(X), batch_size) if batch_size else 1):
            optimizer.zero_grad()
            value = loss(model(X[rows]), y[rows])
            yield value.item(), len(rows)
            value.backward()
            optimizer.step()


@pytest.mark.parametrize(("batch_size", "batches"), [(None, 1), (5, 5), (11, 2), (100, 1)])
def test_it_gives_the_numbers_of_the_four_line_loop(batch_size, batches):
    model, twin = network(), network()
    history = fit(model, epochs=30, batch_size=batch_size, rng=7, validation=(X[:7], LABELS[:7]))
    loop = by_hand(twin, nn.Adam(twin.parameters()), nn.cross_entropy, LABELS, batch_size, np.random.default_rng(7))
    steps = np.array(list(itertools.islice(loop, 30 * batches + 1))[:-1]).reshape(30, batches, 2)
    np.testing.assert_allclose(history.loss, steps.prod(2).sum(1) / len(X), rtol=1e-13)
    np.testing.assert_equal(*[[p.data for p in m.parameters()] for m in (model, twin)])
    assert history.val_loss[-1] == pytest.approx(nn.cross_entropy(model.eval()(X[:7]), LABELS[:7]).item())
    assert (len(history.val_loss), history.stopped) == (30, None)


@pytest.mark.parametrize("kind", ["list", "uint8", "frame", "nullable frame"])
def test_data_is_cast_to_the_models_dtype(kind):
    class Shifted(nn.MLP):
        def forward(self, x):
            assert x.dtype == np.float32
            return super().forward(x - 5)

    counts = (abs(X) * 3).astype(np.uint8)
    data = counts.tolist() if kind == "list" else counts, LABELS.tolist()
    if "frame" in kind:
        pd, dtype = pytest.importorskip("pandas"), "Int64" if "nullable" in kind else None
        data = pd.DataFrame(counts, index=range(22, 0, -1), dtype=dtype), pd.Series(LABELS, dtype=dtype)
    model, twin = (Shifted([3, 3], rng=0, dtype=np.float32) for _ in range(2))
    assert fit(model, *data, batch_size=4, rng=0).loss == fit(twin, counts * 1.0, batch_size=4, rng=0).loss


def test_indices_stay_integers_and_a_bad_one_is_named():
    model, tokens = nn.Sequential(nn.Embedding(3, 3, rng=0)), LABELS.copy()
    history = fit(model, tokens, epochs=20)
    assert history.loss[-1] < history.loss[0]
    tokens[17] = 3
    with pytest.raises(ValueError, match=r"Row 17 .* asked for 3"):
        fit(model, tokens, batch_size=2)


def spoiled(array, **rows):
    array = array.astype(np.result_type(array, *rows.values()))
    for row, value in rows.items():
        array[int(row.removeprefix("row"))] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": LABELS[:-1]}, "22 rows but y has 21"),
        ({"X": spoiled(X, row13=np.nan)}, "X: row 13, column 0, has NaN"),
        ({"X": np.ma.masked_array(X, spoiled(0 * X, row4=1))}, "X: row 4"),
        ({"y": spoiled(LABELS, row21=np.inf)}, "y: row 21 has inf"),
        ({"y": spoiled(LABELS, row17=3, row19=9)}, "row 17 has 3"),
        ({"y": spoiled(LABELS, row21=-1)}, "row 21 has -1"),
        ({"y": spoiled(LABELS, row9=0.5)}, "row 9 has 0.5"),
        ({"y": spoiled(LABELS, row17=3), "loss": lambda *pair: 2 * nn.cross_entropy(*pair)}, "row 17 has 3"),
        ({"y": spoiled(0 * X, row12=2), "loss": nn.binary_cross_entropy_with_logits}, "row 12 has 2"),
        ({"y": [*LABELS[:-1], None]}, "row 21 has None"),
        ({"y": [*LABELS[:-1], "cat"]}, "row 21 has 'cat'"),
        ({"y": LABELS[:, None]}, "labels of shape"),
        ({"y": X[:, 0], "loss": nn.mse_loss}, "must match"),
        ({"X": [*X[:-1], [1, 2]]}, r"row 21 has shape \(2,\)"),
        ({"X": X[:0], "y": LABELS[:0]}, "empty"),
        ({"validation": (X, spoiled(LABELS, row20=3))}, "validation data.*row 20 has 3"),
        ({"validation": (X[:, :2], LABELS)}, r"\(rows, 3\)"),
        ({"validation": 0.2}, "pair"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 1.5}, "epochs"),
        ({"loss": "mse"}, "function"),
        ({"optimizer": nn.Adam(network().parameters())}, "none of this model's parameters"),
    ],
)
def test_bad_input_is_refused_before_the_first_step(options, message):
    model = network()
    with pytest.raises((ValueError, TypeError), match=message):
        fit(model, **{"batch_size": 4} | options)
    np.testing.assert_equal(model.state_dict(), network().state_dict())
    assert model[2].rng.random() == network()[2].rng.random()


def test_a_number_too_large_for_the_models_dtype_is_refused():
    with pytest.raises(ValueError, match=r"row 5.*not a finite float32"):
        fit(nn.MLP([3, 3], dtype=np.float32), spoiled(X, row5=1e300))


def test_a_lone_last_row_joins_the_batch_before_under_batch_norm():
    assert len(fit(network(), batch_size=7).loss) == 2


def test_modes_are_put_back_and_a_frozen_part_stays_frozen():
    model = network().eval()
    fit(model)
    assert model[1].running_mean.data.any()
    assert not any(module.training for _, module in model.named_modules())
    model = network()
    model[1].eval()
    fit(model, validation=(X, LABELS))
    assert not model[1].running_mean.data.any()
    assert [layer.training for layer in model] == [True, False, True, True]


@pytest.mark.parametrize(("batch_size", "lr"), [(None, 3), (5, 3), (5, 1e40)])
def test_divergence_keeps_the_last_weights_whose_loss_was_finite(batch_size, lr):
    def start():
        rng = np.random.default_rng(0)  # shared by the dropout and the shuffling
        model = nn.Sequential(nn.Dropout(0.1, rng=rng), nn.Linear(3, 1, rng=rng))
        return model, nn.SGD(model.parameters(), lr, momentum=0.5), rng

    (model, optimizer, rng), (twin, twins_optimizer, twins_rng) = start(), start()
    with pytest.warns(RuntimeWarning, match="learning rate"):
        options = {"optimizer": optimizer, "batch_size": batch_size, "rng": rng}
        history = fit(model, y=TARGETS, loss=nn.mse_loss, epochs=5000, **options)
    with np.errstate(all="ignore"):
        for value, _ in by_hand(twin, twins_optimizer, nn.mse_loss, TARGETS, batch_size, twins_rng):
            if not np.isfinite(value):
                break
            if np.isfinite(nn.mse_loss(twin[1](X), TARGETS).item()):
                good = twin.state_dict(), twins_optimizer.state_dict()
    np.testing.assert_equal((model.state_dict(), optimizer.state_dict()), good)
    assert f"epoch {len(history.loss)}" in history.stopped
    assert np.isfinite(history.loss).all()


@pytest.mark.parametrize(
    ("loss", "reason"),
    [(lambda p, y: np.log(-abs(p)).sum(), "before any update"), (lambda p, y: np.sqrt(0 * p).sum(), "a weight")],
)
def test_a_first_step_that_goes_wrong_is_undone(loss, reason):
    model = network()
    with pytest.warns(RuntimeWarning, match=reason):
        assert fit(model, loss=loss, epochs=1).loss == []
    np.testing.assert_equal(model.state_dict(), network().state_dict())


@pytest.mark.parametrize("steps", [0, 3, 48, 61])
def test_ctrl_c_in_the_middle_of_an_update_leaves_whole_steps(steps):
    class Interrupted(nn.Adam):
        calls = 0

        def step(self):
            self.calls += 1
            if self.calls == steps + 1:
                self.params[-1].grad = None
                super().step()
                raise KeyboardInterrupt
            super().step()

    model, twin = network(), network()
    optimizer, twins_optimizer = Interrupted(model.parameters()), nn.Adam(twin.parameters())
    with pytest.warns(RuntimeWarning, match="Interrupted"):
        history = fit(model, optimizer=optimizer, epochs=100)
    fit(twin, optimizer=twins_optimizer, epochs=steps)
    assert len(history.loss) == steps
    np.testing.assert_equal(
        (model.state_dict(), optimizer.state_dict()), (twin.state_dict(), twins_optimizer.state_dict())
    )


def test_a_real_ctrl_c_lets_the_step_finish():
    class Signalled(nn.Adam):
        def step(self):
            signal.raise_signal(signal.SIGINT)
            super().step()

    model, twin = network(), network()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.warns(RuntimeWarning, match="Interrupted"):
        fit(model, optimizer=Signalled(model.parameters()), epochs=100)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    with ThreadPoolExecutor() as pool:  # where no handler can be set
        pool.submit(fit, twin, epochs=1).result()
    np.testing.assert_equal(model.state_dict(), twin.state_dict())


def test_memory_stays_flat_over_epochs():
    def peak(epochs):
        gc.collect()
        tracemalloc.start()
        fit(copy.deepcopy(model), epochs=epochs, batch_size=11)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    model = nn.MLP([3, 2000, 3], rng=0)
    assert peak(100) < 1.2 * peak(30)


def test_the_bar_shows_the_losses_and_can_be_turned_off(capsys):
    fit(network())
    assert capsys.readouterr() == ("", "")
    history = fit(network(), progress=True, batch_size=11, validation=(X, LABELS))
    last = capsys.readouterr().err.split("\r")[-1]
    assert "4/4" in last
    assert f"held-out loss {history.val_loss[-1]:.4g}" in last


@pytest.mark.parametrize(
    ("losses", "scale"), [([3, 0.1], "log"), ([1, 1e308], "log"), ([1, -2], "symlog"), ([], "log")]
)
def test_history_plots_on_a_log_scale(losses, scale, tmp_path):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert nn.History(losses, losses).plot(axes) is axes
    axes.figure.savefig(tmp_path / "loss.svg")
    assert (axes.get_yscale(), len(axes.lines)) == (scale, 2 if losses else 0)


STACKS = {
    "dense": lambda t: [nn.Linear(3, 8, dtype=t), nn.Tanh(), nn.Linear(8, 8, False, dtype=t), nn.relu, nn.Softplus()],
    "norms": lambda t: [nn.Linear(3, 8, dtype=t), nn.BatchNorm(8, dtype=t), nn.GELU(), nn.LayerNorm(8, dtype=t)],
    "random": lambda t: [nn.Linear(3, 8, dtype=t), nn.LeakyReLU(), nn.Dropout(0.3, rng=0), nn.Softmax(), nn.Sigmoid()],
    "images": lambda t: [nn.Conv2d(1, 2, 2, padding=1, dtype=t), nn.ReLU(), nn.MaxPool2d((2, 1)), nn.Flatten()],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("stack", "loss", "kind"),
    [
        ("dense", nn.mse_loss, nn.SGD),
        ("norms", nn.cross_entropy, nn.Adam),
        ("random", nn.binary_cross_entropy_with_logits, nn.AdamW),
        ("images", nn.cross_entropy, nn.Adam),
    ],
)
@pytest.mark.parametrize("setting", ["WORTH_COMPILING", "WORTH_NATIVE_CODE"])
def test_compiling_changes_no_bit(monkeypatch, setting, stack, loss, kind, dtype):
    model = nn.Sequential(*STACKS[stack](dtype), nn.Linear(8, 3, dtype=dtype))
    x, y = X[:, None, None] if stack == "images" else X, LABELS if loss is nn.cross_entropy else np.eye(3)[LABELS]
    compiled, ends = [], []
    monkeypatch.setattr(nn.training.loop, "jit", lambda step, **how: compiled.append(jit(step, **how)) or compiled[-1])
    for threshold, twin in (0, copy.deepcopy(model)), (np.inf, model):
        monkeypatch.setattr(nn.training.loop, setting, threshold)
        optimizer = kind(twin.parameters(), 0.01)
        history = fit(twin, x, y, loss=loss, optimizer=optimizer, epochs=10, batch_size=9, rng=0)
        ends.append([history.loss, twin.state_dict(), optimizer.state_dict(), [p.grad for p in twin.parameters()]])
    assert [step.traces for step in compiled] == [1, 1]  # full batches, and the short one
    np.testing.assert_equal(*ends)


def test_code_of_the_users_runs_at_every_step():
    calls = []
    fit(nn.Sequential(nn.Linear(3, 3), lambda x: calls.append(1) or x), epochs=nn.training.loop.WORTH_COMPILING)
    assert len(calls) >= nn.training.loop.WORTH_COMPILING
