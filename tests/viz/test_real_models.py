"""Pictures of real models, and for slides."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import nn
from autograd import Tensor, explain

SVG = "{http://www.w3.org/2000/svg}"
RNG = np.random.default_rng(0)


def drawn(backward_pass, tmp_path, **options):
    """The picture's width and height, and its lines of text."""
    svg = ElementTree.parse(backward_pass.save(tmp_path / "picture.svg", **options)).getroot()
    return *map(float, svg.get("viewBox").split()[2:]), [text.text for text in svg.iter(f"{SVG}text")]


def convolution(**options):
    model = nn.Sequential(nn.Conv2d(1, 2, 3, rng=0), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3, rng=0))
    return explain(nn.cross_entropy(model(RNG.normal(size=(3, 1, 6, 6))), [0, 1, 2]), **options)


def batch_norm(**options):
    layers = [layer for k in range(3) for layer in (nn.Linear(9, 9, rng=k), nn.BatchNorm(9), nn.Tanh())]
    model = nn.Sequential(*layers)
    return explain(nn.cross_entropy(model(RNG.normal(size=(18, 9))), np.arange(18) % 9), **options)


def scalars(**options):
    def neuron(inputs):
        bias, *weights = (Tensor(w, requires_grad=True) for w in RNG.normal(size=len(inputs) + 1))
        return np.tanh(sum((w * x for w, x in zip(weights, inputs, strict=True)), bias))

    xs = [2.0, 3.0, -1.0]
    for width in 4, 4, 1:
        xs = [neuron(xs) for _ in range(width)]
    return explain((xs[0] - 1) ** 2, **options)


def test_a_layer_is_one_card_unless_opened(tmp_path):
    closed, opened = (" ".join(drawn(convolution(opened=x), tmp_path)[2]) for x in (False, "model.2"))
    assert "sent to the largest of each window" in closed and "unfold" not in closed and "unfold" in opened
    assert "none" not in closed + opened
    with pytest.raises(ValueError, match=r"model\.0"):
        convolution(opened="model.9")


@pytest.mark.parametrize("direction", ["down", "right"])
@pytest.mark.parametrize("make", [batch_norm, scalars, lambda: batch_norm(opened=True), lambda: scalars(max_nodes=300)])
def test_no_picture_is_over_three_times_as_long_as_it_is_wide(make, direction, tmp_path):
    width, height, _ = drawn(make(), tmp_path, direction=direction)
    assert 1 / 3.2 < width / height < 3.2


def test_folded_cards_have_shapes_and_their_arrows_use_no_hidden_names(tmp_path):
    lines = drawn(batch_norm(max_nodes=14), tmp_path)[2]
    defined = {match[1] for line in lines if (match := re.match(r"([a-z]\d+) = ", line))}
    mentioned = {name for line in lines if line[0] == "d" for name in re.findall(r"\bd?([a-ce-z]\d+)\b", line)}
    assert "(18, 9)" in lines and mentioned and mentioned <= defined


def test_a_neuron_of_scalars_is_one_card_with_its_rules(tmp_path):
    lines = drawn(scalars(), tmp_path)[2]
    assert not [line for line in lines if "sent back through" in line or "left out" in line]


def test_an_embeddings_value_is_kept(tmp_path):
    model = nn.Embedding(300, 100, rng=0)
    assert "not kept" not in drawn(explain(model(np.arange(200)).sum()), tmp_path)[2]


def test_rounding_error_does_not_flatten_the_colours(tmp_path):
    powers = [int(line[2:]) for line in drawn(batch_norm(), tmp_path)[2] if re.fullmatch(r"1e-\d+", line)]
    assert -8 < min(powers) < 0  # a bias before BatchNorm has a gradient of about 1e-18


def test_a_small_gradient_beside_a_large_one_is_not_printed_as_0(tmp_path):
    w = Tensor([1.0, 1.0], requires_grad=True)
    assert "2.0e-5" in drawn(explain(w * 1, [1, 2e-5]), tmp_path)[2]


def shared():
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    return explain(h * (h + 1))


def test_one_frame_of_a_talk(tmp_path):
    frames = [drawn(shared(), tmp_path, step=step) for step in range(5)]
    assert len({frame[:2] for frame in frames}) == 1
    assert [("19" in lines, "114" in lines) for *_, lines in frames] == [(0, 0), (0, 0), (0, 0), (1, 0), (1, 1)]


def test_a_worksheet_leaves_out_gradients_and_rules(tmp_path):
    lines = drawn(shared(), tmp_path, blank=True)[2]
    assert "90" in lines and not {"19", "114"} & {*lines} and not [line for line in lines if "dh *" in line]
    assert any(line.startswith("dx = ___") for line in lines)


def test_to_the_right(tmp_path):
    width, height, _ = drawn(shared(), tmp_path, direction="right")
    assert width > height


@pytest.mark.parametrize("options", [{"direction": "up"}, {"step": 5}, {"step": -1}, {"step": 1.5}])
def test_bad_options_write_nothing(options, tmp_path):
    with pytest.raises(ValueError, match=next(iter(options))):
        shared().save(tmp_path / "x.svg", **options)
    assert not list(tmp_path.iterdir())


def test_a_parameters_last_step_is_never_left_out():
    h, w = Tensor(1.0, requires_grad=True), Tensor(2.0, requires_grad=True)
    for k in range(500):
        h = h * w if k == 250 else np.sin(h)
    table = str(explain(h))
    assert "left out" in table and "dw = " in table
