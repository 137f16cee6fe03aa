"""Beginners' slips with `nn`: each is met by a message that leads to the fix, and correct programs by none."""

import gzip
import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor, jit

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(6, 2))
LABELS = np.arange(6) % 2
COLUMN = LABELS[:, None].astype(float)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": LABELS}, index=list("uvwxyz"))
INPUTS, TARGETS = FRAME[["a", "b"]], FRAME[["y"]]


def mlp(outputs=1, **options):
    return nn.MLP([2, 3, outputs], rng=0, **options)


def fit(model, X=X, y=COLUMN, loss=nn.mse_loss, **options):
    return nn.fit(model, X, y, loss=loss, optimizer=nn.Adam(model.parameters()), epochs=2, progress=False, **options)


def frozen():
    model = mlp()
    for parameter in model.parameters():
        parameter.requires_grad = False
    return model


@pytest.mark.parametrize(
    ("slip", "error", "message"),
    [
        (lambda: nn.AdamW(mlp(dtype=np.float16).parameters()), TypeError, "float16.*Use np.float32"),
        (lambda: nn.SGD(mlp().named_parameters(), 0.1), TypeError, r"Use model.parameters\(\)"),
        (lambda: nn.SGD([Tensor(X, True) * 2], 0.1), TypeError, "computed from one"),
        (lambda: nn.SGD(mlp().parameters(), "1e-3"), TypeError, "lr must be a number, not '1e-3'"),
        (lambda: setattr(nn.Adam(mlp().parameters()), "lr", "1e-3"), TypeError, "lr must be a number"),
        (lambda: nn.MSELoss(), AttributeError, "Losses are functions.*nn.mse_loss"),
        (lambda: mlp().fit(X, COLUMN), AttributeError, r"nn.fit\(model"),
        (lambda: mlp().predict(X), AttributeError, r"model\(X\)"),
        (lambda: mlp().load_state_dict("m.safetensors"), TypeError, r"nn.load\(path, model\)"),
        (lambda: nn.cross_entropy(LABELS, mlp(2)(X)), ValueError, "swapped"),
        (lambda: nn.cross_entropy(COLUMN, mlp(2)(X)), ValueError, "swapped"),
        (lambda: nn.cross_entropy(np.eye(2)[LABELS], mlp(2)(X)), ValueError, "swapped"),
        (lambda: nn.binary_cross_entropy_with_logits(COLUMN, mlp()(X)), ValueError, "swapped"),
        (lambda: nn.binary_cross_entropy(COLUMN, mlp(output="sigmoid")(X)), UserWarning, "swapped"),
        (lambda: fit(frozen()), ValueError, "frozen"),
        (lambda: fit(mlp(), loss=lambda p, y: np.mean((p.data - y) ** 2)), TypeError, "not a Tensor.*.data"),
        (lambda: fit(mlp(), INPUTS, TARGETS, validation=(INPUTS[["b", "a"]], TARGETS)), ValueError, "X.columns"),
        (lambda: fit(mlp(), INPUTS, TARGETS[::-1]), UserWarning, r"y.loc\[X.index\]"),
        (lambda: fit(mlp(), INPUTS.astype(str)), ValueError, r"row 0 \(index u\), column a.*astype\(float\)"),
        (lambda: fit(mlp(), INPUTS.assign(b="red")), ValueError, "column b.*number the categories"),
        (lambda: fit(mlp(), INPUTS.assign(b=pd.Timestamp("2020-01-01"))), ValueError, "dates"),
        (lambda: fit(mlp(), np.ones((6, 2), "m8[s]")), ValueError, "durations"),
        (lambda: fit(mlp(), pd.Series(list(X))), ValueError, "row 0 has.*np.stack"),
    ],
)
def test_a_slip_is_named_with_its_fix(slip, error, message):
    with pytest.raises(error, match=message):
        slip()


class EndsInSoftmax(nn.Module):
    def __init__(self):
        self.body = mlp(2)

    def forward(self, x):
        return nn.softmax(self.body(x))


@pytest.mark.parametrize(
    ("model", "y", "loss", "message"),
    [
        (mlp(2, output="softmax"), LABELS, nn.cross_entropy, "ends in a softmax"),
        (EndsInSoftmax(), LABELS, nn.cross_entropy, "ends in a softmax"),
        (mlp(output="sigmoid"), COLUMN, nn.binary_cross_entropy_with_logits, "ends in a sigmoid"),
        (mlp(), LABELS, lambda p, y: ((p - y) ** 2).mean(), "every prediction with every target"),
    ],
)
def test_fit_warns_once_at_the_callers_line_of_a_slip_that_would_train(model, y, loss, message):
    with pytest.warns(UserWarning, match=message) as caught:
        fit(model, y=y, loss=loss)
    assert [warning.filename for warning in caught] == [__file__]


def test_correct_programs_that_resemble_slips_are_left_alone():
    def ranking(p, y):
        return nn.softplus((p - p.ravel()) * np.sign(y - y[:, None])).mean()

    assert fit(mlp(), y=LABELS, loss=ranking).stopped is None
    assert fit(mlp(), INPUTS.set_axis(range(5, -1, -1)), pd.DataFrame(COLUMN)).loss == fit(mlp()).loss
    soft, target = np.full((6, 1), 0.3), mlp(output="sigmoid")
    assert np.isclose(jit(lambda x: nn.binary_cross_entropy(soft, target(x)))(X).item(), 0.78, atol=0.2)
    model = mlp()
    assert not hasattr(model, "predict")
    model.predict = nn.Linear(1, 1)
    assert model.predict.weight in set(model.parameters())


def test_the_advice_on_shapes_works_on_pandas():
    with pytest.raises(ValueError, match=r"np.asarray\(target\).reshape\(-1, 1\)"):
        fit(mlp(), INPUTS, FRAME["y"])
    assert fit(mlp(), INPUTS, np.asarray(FRAME["y"]).reshape(-1, 1)).loss == fit(mlp()).loss
    with pytest.raises(ValueError, match=r"np.ravel\(target\)"):
        fit(mlp(2), INPUTS, TARGETS, nn.cross_entropy)
    assert (
        fit(mlp(2), INPUTS, np.ravel(TARGETS), nn.cross_entropy).loss == fit(mlp(2), X, LABELS, nn.cross_entropy).loss
    )


def test_bools_and_decimals_are_numbers_and_no_cell_is_searched(monkeypatch):
    monkeypatch.delattr(np, "ndenumerate")
    mixed = pd.DataFrame({"a": map(Decimal, X[:, 0]), "b": X[:, 1] > 0})
    assert fit(mlp(), mixed).loss == fit(mlp(), np.c_[X[:, 0], X[:, 1] > 0]).loss


def test_loading_into_another_activation_warns_before_anything_changes(tmp_path):
    saved, other = nn.MLP([2, 3, 1], "relu", rng=1), mlp()
    nn.save(tmp_path / "m", saved)
    with pytest.raises(UserWarning, match=r"Layer 1 is tanh, but .* relu"):
        nn.load(tmp_path / "m", other)
    np.testing.assert_equal(other.state_dict(), mlp().state_dict())
    nn.load(tmp_path / "m", serving := mlp(activation="relu", output="sigmoid"))
    np.testing.assert_equal(serving.state_dict(), saved.state_dict())


@pytest.fixture(scope="module")
def idx_digits():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mnist.py"))["idx_digits"]


def write_idx(folder, layout, labels=(0, 1, 2), held_out="t10k"):
    for part in ("train", held_out):
        for kind, array in {"images": np.ones((3, 4, 4), "u1"), "labels": np.array(labels, "u1")}.items():
            path = folder / layout.format(f"{part}-{kind}-idx{array.ndim}-ubyte")
            path.parent.mkdir(parents=True, exist_ok=True)
            raw = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)


@pytest.mark.parametrize(
    ("layouts", "held_out"),
    [(["MNIST/raw/{}", "MNIST/raw/{}.gz"], "t10k"), (["{0}/{0}"], "t10k"), (["emnist-digits-{}.gz"], "test")],
)
def test_idx_files_are_found_as_they_are_distributed(idx_digits, tmp_path, layouts, held_out):
    for layout in layouts:
        write_idx(tmp_path, layout, held_out=held_out)
    assert [(images.shape, list(labels)) for images, labels in idx_digits(tmp_path)] == [((3, 4, 4), [0, 1, 2])] * 2


@pytest.mark.parametrize(
    ("layouts", "labels", "message"),
    [
        ([], (), "is not a folder"),
        (["{}.txt"], (0, 1, 2), "has no train-images"),
        (["MNIST/{}", "FashionMNIST/{}"], (0, 1, 2), "only one data set"),
        (["{}"], (1, 2, 3), "Count classes from 0"),
        (["{}"], (0, 1), "3 images have 2 labels"),
    ],
)
def test_bad_idx_folders_are_told_apart(idx_digits, tmp_path, layouts, labels, message):
    for layout in layouts:
        write_idx(tmp_path / "data", layout, labels)
    with pytest.raises(SystemExit, match=message):
        idx_digits(tmp_path / "data")


@pytest.mark.parametrize(
    ("slip", "fix"),
    [
        (lambda: nn.ReLU(np.ones(3)), r"nn.ReLU\(\)\(x\)"),
        (lambda: nn.LeakyReLU(np.ones(3)), r"nn.LeakyReLU\(\)\(x\)"),
        (lambda: nn.Softmax(np.ones(3)), r"nn.Softmax\(\)\(x\)"),
        (lambda: nn.Linear(4, 1)(np.ones((4, 3))), "fan_in must be 3"),
        (lambda: nn.Sequential([nn.Tanh()]), r"Sequential\(\*layers\)"),
        (lambda: nn.MLP([2, 1], output="linear"), "or None"),
    ],
)
def test_a_slip_with_a_layer_is_met_with_its_fix(slip, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        slip()
