import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import nn

VERSION_1 = Path(__file__).parents[1] / "data" / "checkpoint_v1.safetensors"
X = np.linspace(-1, 1, 20).reshape(10, 2) ** [1, 2]
LABELS = np.arange(10) % 2


def start(seed=0, kind=nn.Adam, hidden=3, outputs=2, dtype=np.float64, bits=np.random.PCG64, **settings):
    rng = np.random.Generator(bits(seed))
    model = nn.Sequential(
        nn.Linear(2, hidden, rng=rng, dtype=dtype),
        nn.BatchNorm(hidden, dtype=dtype),
        nn.Dropout(0.25, rng=rng),
        nn.Linear(hidden, outputs, rng=rng, dtype=dtype),
    )
    model.shuffle = np.random.default_rng(seed)
    return model, kind(model.parameters(), **{"lr": 0.05} | settings)


def train(model, optimizer):
    options = {"epochs": 2, "batch_size": 4, "rng": model.shuffle, "progress": False}
    return nn.fit(model, X, LABELS, loss=nn.cross_entropy, optimizer=optimizer, **options).loss


def everything(model, optimizer):
    states = [rng.bit_generator.state for _, rng in model.named_generators()]
    return model.state_dict(), optimizer.state_dict(), optimizer.weight_decay, states


@pytest.fixture
def path(tmp_path):
    path, run = tmp_path / "run.safetensors", start()
    train(*run)
    nn.save(path, *run)
    return path


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        ({"kind": nn.SGD}, {"momentum": 0.9, "lr": 0.01}),
        ({"dtype": np.float32, "bits": np.random.MT19937}, {"betas": (0.8, 0.9)}),
        ({"kind": nn.AdamW, "bits": np.random.Philox}, {"weight_decay": 0.1}),
    ],
)
def test_a_resumed_run_is_bit_identical(build, settings, tmp_path):
    run, resumed = start(0, **build, **settings), start(1, **build)
    train(*run)
    nn.save(tmp_path / "new" / "run", *run)
    nn.load(tmp_path / "new" / "run", *resumed)
    assert train(*resumed) == train(*run)
    np.testing.assert_equal(everything(*resumed), everything(*run))


def test_a_version_1_file_loads_and_resumes():
    resumed = start(1, lr=1)
    nn.load(VERSION_1, *resumed)
    np.testing.assert_allclose(resumed[0][3].bias.data, [0.0078655576, -0.0078655576])
    np.testing.assert_allclose(train(*resumed), [0.6488146116, 0.6238054132])


def test_transposed_and_0_d_arrays_survive(tmp_path):
    model, twin = nn.Module(), nn.Module()
    model.w, model.t = nn.Parameter(np.arange(6.0).reshape(2, 3).T), nn.Parameter(2.0)
    twin.w, twin.t = nn.Parameter(np.zeros((3, 2))), nn.Parameter(0.0)
    nn.save(tmp_path / "model", model)
    nn.load(tmp_path / "model", twin)
    assert (twin.w.tolist(), twin.t.tolist()) == ([[0, 3], [1, 4], [2, 5]], 2)


def test_the_model_alone_loads_in_another_dtype(path):
    model = start(1, dtype=np.float32)[0]
    del model.shuffle
    nn.load(path, model)
    expected = safetensors.numpy.load_file(path)["0.weight"].astype(np.float32)
    np.testing.assert_array_equal(model[0].weight.data, expected, strict=True)


def assert_refused(path, run, message):
    before = everything(*run)
    with pytest.raises(ValueError, match=message):
        nn.load(path, *run)
    np.testing.assert_equal(everything(*run), before)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ({"outputs": 5}, r"3.weight has shape \(3, 2\), but \(3, 5\)"),
        ({"dtype": np.float32}, "0.weight holds float64, not float32"),
        ({"kind": nn.AdamW}, "kind Adam, but this one has AdamW"),
        ({"kind": lambda params, lr: nn.Adam(params[::-1], lr)}, "has parameters"),
        ({"bits": np.random.MT19937}, "2.rng"),
    ],
)
def test_a_mismatched_file_changes_nothing(path, build, message):
    assert_refused(path, start(1, **build), message)


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_truncated_file_changes_nothing(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    assert_refused(path, start(1), "truncated")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda arrays, metadata: arrays.pop("1.running_var"), r"1.running_var \(3,\) is missing"),
        (lambda arrays, metadata: arrays.pop("optimizer/steps"), "steps .* is missing"),
        (lambda arrays, metadata: arrays.update(extra=np.ones(2)), r"extra \(2,\) is unexpected"),
        (lambda arrays, metadata: metadata.update(format_version="3"), "version 3"),
        (lambda arrays, metadata: metadata.update(format_version="1"), "checksum"),
        (lambda arrays, metadata: metadata.pop("checksum"), "checksum"),
        (lambda arrays, metadata: arrays.update({"0.bias": arrays["0.bias"] + 1e-9}), "checksum"),
        (lambda arrays, metadata: metadata.update(random="{}"), "random generators"),
        (lambda arrays, metadata: metadata.update(random="[1"), "damaged"),
        (lambda arrays, metadata: metadata.pop("optimizer"), "no optimiser"),
        (lambda arrays, metadata: metadata.pop("format"), "load_state_dict"),
    ],
)
def test_an_edited_file_changes_nothing(path, edit, message):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    arrays = safetensors.numpy.load(path.read_bytes())
    edit(arrays, metadata)
    path.write_bytes(safetensors.numpy.save(arrays, metadata))
    assert_refused(path, start(1), message)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        nn.save(path, *start(1))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_swapped_arguments_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(TypeError, match=r"nn.save\(path, model"):
        nn.save(start()[0], tmp_path / "run")
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.load(tmp_path / "absent", start()[0])


def test_a_pickle_from_the_first_release_opens_and_trains_on():
    saved = pickle.loads((VERSION_1.parent / "objects_0.1.pickle").read_bytes())
    options = {"loss": saved["criterion"], "optimizer": saved["optimizer"], "epochs": 3, "progress": False}
    losses = nn.fit(saved["model"], saved["X"], saved["y"], **options).loss
    assert losses == pytest.approx([0.6555598353510299, 0.6459637962866988, 0.6580956999217058])  # as it did then
    assert (len(saved["history"].loss), saved["named"].name, saved["findings"][0].code) == (3, "c", "a")
    assert float(saved["loss"]) > 0 and saved["compiled"](np.zeros(1)) == 1
