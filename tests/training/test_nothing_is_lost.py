"""No layer goes untrained, no state unsaved, and nothing is left half done."""

import collections
import copy
import dataclasses
import functools
import io
import pickle
import subprocess
import sys
import types

import numpy as np
import pytest
import safetensors.numpy
from helpers import Memory, interrupted_everywhere
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import checkpoint, explain, jit

X = np.random.default_rng(0).normal(size=(8, 2))
Pair = dataclasses.make_dataclass("Pair", ["first"])


def fit(model, X=X, y=X, **options):
    options = {"epochs": 2, "progress": False, **options}
    return nn.fit(model, X, y, loss=nn.mse_loss, optimizer=nn.Adam(model.parameters()), **options)


@pytest.mark.parametrize(
    "wrap",
    [
        checkpoint,
        jit,
        functools.partial,
        lambda layer: layer.forward,
        lambda layer: collections.UserDict(a=[layer]),
        lambda layer: types.MappingProxyType({"a": layer}),
        lambda layer: types.SimpleNamespace(a=checkpoint(layer.forward)),
        Pair,
    ],
)
def test_a_wrapped_layer_is_found_after_the_others(wrap):
    model, layer = nn.Module(), nn.Linear(2, 2)
    model.hidden, model.plain = wrap(layer), nn.Linear(2, 2)
    assert list(map(id, model.parameters())) == list(map(id, model.plain.parameters() + layer.parameters()))


def test_fit_refuses_a_parameter_that_nothing_lists():
    stray = nn.Linear(2, 2)
    model = nn.Sequential(lambda x: stray(x), nn.Linear(2, 2))
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"shape \(2, 2\) in a Linear.*attribute"):
        fit(model)
    np.testing.assert_equal(model.state_dict(), before)
    stray.weight.requires_grad = stray.bias.requires_grad = False
    assert len(fit(model).loss) == 2


def test_ndarray_attributes_are_saved_and_never_fail_a_load(tmp_path):
    saved, loaded, shared = nn.Linear(2, 2), nn.Linear(2, 2), np.zeros(3)
    saved.table, saved.mean, saved.last, saved.parts = np.ones(3), np.ones(2), X, [np.ones(1), (np.ones(1),)]
    loaded.table, loaded.mean, loaded.own, loaded.parts = shared, None, X, [np.zeros(5), (np.zeros(1),)]
    saved.words = np.array(["a"])
    nn.save(tmp_path / "file", saved)
    nn.load(tmp_path / "file", loaded)
    for name in ("table", "mean", "last", "parts"):
        np.testing.assert_equal(getattr(loaded, name), getattr(saved, name))
    assert loaded.own is X and not shared.any()


def test_a_version_1_file_lacks_wrapped_layers_and_still_resumes(tmp_path):
    def build(wrap):
        model = nn.Sequential(wrap(nn.Linear(2, 2, rng=1)), nn.Linear(2, 2))
        return model, nn.Adam(model.parameters())

    path, (old, old_optimizer) = tmp_path / "file", build(lambda layer: np.tanh)
    nn.fit(old, X, X, loss=nn.mse_loss, optimizer=old_optimizer, epochs=3, progress=False)
    nn.save(path, old, old_optimizer)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = {key: text for key, text in file.metadata().items() if key != "checksum"} | {"format_version": "1"}
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(path.read_bytes()), metadata))
    model, optimizer = build(checkpoint)
    with pytest.warns(UserWarning, match=r"0\.weight"):
        nn.load(path, model, optimizer)
    assert_array_equal(model[1].weight.data, old[1].weight.data)
    assert optimizer.steps.tolist() == [3, 3, 0, 0]


def test_ctrl_c_never_leaves_half_a_load(tmp_path):
    saved, model = nn.Linear(1, 1), nn.Linear(1, 1)
    saved.weight.data[...] = saved.bias.data[...] = 1
    model.weight.data[...] = 0
    nn.save(tmp_path / "file", saved)
    nn.load(tmp_path / "file", saved)  # so that no import is interrupted
    for _ in interrupted_everywhere(lambda: nn.load(tmp_path / "file", model)):
        assert model.weight.item() == model.bias.item()
        model.weight.data[...] = model.bias.data[...] = 0


def test_home_folders_and_transposed_weights(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    model = nn.Linear(2, 8)
    model.weight = nn.Parameter(X.T)
    nn.save("~/file", model)
    nn.load("~/file", model)
    assert (tmp_path / "file").exists()
    assert_array_equal(safetensors.numpy.load(safetensors.numpy.save(model.state_dict()))["weight"], X.T)


def test_a_memmap_of_bytes_is_cast_a_batch_at_a_time(tmp_path):
    pixels = np.memmap(tmp_path / "pixels", np.uint8, "w+", shape=(8000, 500))
    with Memory() as memory:
        fit(
            nn.Linear(500, 1),
            pixels,
            np.zeros((8000, 1)),
            epochs=1,
            batch_size=50,
            validation=(pixels, np.ones((8000, 1))),
        )
    assert memory.peak < pixels.nbytes / 2


def test_narrow_floats_keep_their_range():
    assert nn.mse_loss(np.full(70_000, 2, np.float16), np.zeros(70_000)) == 4
    assert_allclose(nn.cross_entropy(np.zeros((100_000, 2), np.float16), np.zeros(100_000, int)), np.log(2), 1e-3)
    assert nn.LayerNorm(2, dtype=np.float16)(np.float16([[300, -300]])).tolist() == [[1, -1]]
    assert abs(nn.BatchNorm(2, dtype=np.float32)(np.full((4096, 2), 1234.567, np.float32)).data).max() < 0.05
    assert nn.binary_cross_entropy_with_logits(np.array([np.inf, -np.inf]), np.array([1, 0])) == 0


def test_consoles_with_few_characters_or_none(monkeypatch):
    print(explain(nn.Linear(2, 1)(X).sum()), file=io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "stderr", None)
    assert len(fit(nn.Linear(2, 2), progress=True).loss) == 2


def test_another_autograd_is_named(tmp_path):
    (tmp_path / "autograd.py").write_text("")
    run = subprocess.run([sys.executable, "-c", "import nn"], cwd=tmp_path, capture_output=True, text=True)
    assert "HIPS Autograd" in run.stderr


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_has_its_own_wrapped_layers(duplicate):
    model = nn.Sequential(checkpoint(nn.Linear(2, 4, rng=0)), jit(nn.Linear(4, 2, rng=0)))
    assert set(duplicate(model).parameters()).isdisjoint(model.parameters())


@pytest.mark.parametrize(
    ("saved", "fresh"),
    [(X[0], 0.0), (X.mean(), 0.0), ([X, -X], []), ((X, -X), None), ((X, -X), (X[0],) * 2), ({3: X}, {}), (X * 1j, X)],
)
def test_an_array_is_restored_wherever_it_was(saved, fresh, tmp_path):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    first.statistics, second.statistics = saved, fresh
    nn.save(tmp_path / "model", first)
    nn.load(tmp_path / "model", second)
    np.testing.assert_equal(second.statistics, saved)


def test_a_layer_that_is_made_on_first_use_is_refused():
    class Lazy(nn.Linear):
        def forward(self, x):
            self.head = vars(self).get("head") or nn.Linear(2, 2)
            return self.head(super().forward(x))

    model = Lazy(2, 2)
    with pytest.raises(ValueError, match="neither it nor the optimizer"):
        nn.fit(model, X, np.zeros(8, int), loss=nn.cross_entropy, optimizer=nn.SGD(model.parameters(), 0.1), epochs=1)
