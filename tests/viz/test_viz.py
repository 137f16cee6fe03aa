"""`explain`: the record, the picture and the table."""

import gc
import itertools
import re
import sys
import tracemalloc
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import autograd
import nn
from autograd import Tensor, explain
from autograd.viz.colours import INF, NAN, ZERO, Scale, shade

SVG = "{http://www.w3.org/2000/svg}"


def leaf(data, name=None):
    return Tensor(data, requires_grad=True, name=name)


def rules(backward_pass):
    return [step.rule for step in backward_pass.steps]


def drawn(backward_pass, tmp_path):
    return ElementTree.parse(backward_pass.save(tmp_path / "picture.svg")).getroot()


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def parts(svg, kind):
    return [group for group in svg.iter(f"{SVG}g") if group.get("class") == kind]


def xor():
    rng = np.random.default_rng(1)
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), Tensor([[0.0], [1], [1], [0]])
    W1, b1 = leaf(rng.standard_normal((2, 8))), leaf(np.zeros((1, 8)))
    W2, b2 = leaf(rng.standard_normal((8, 1))), leaf(np.zeros((1, 1)))
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    a2 = nn.sigmoid(z2)
    loss = np.mean((a2 - y) ** 2)
    return explain(loss), loss, {"W1": W1, "b1": b1, "W2": W2, "b2": b2, "z1": z1, "a1": a1}


def test_xor_reads_as_the_textbook_has_it():
    backward_pass, _, _ = xor()
    assert rules(backward_pass)[3:] == [
        "dz2 = da2 * a2 * (1 - a2)",
        "dt2 = dz2",
        "db2 = sum(dz2, axis=0, keepdims=True)",
        "da1 = dz2 @ W2.T",
        "dW2 = a1.T @ dz2",
        "dz1 = da1 * (1 - a1 * a1)",
        "dt1 = dz1",
        "db1 = sum(dz1, axis=0, keepdims=True)",
        "dW1 = X.T @ dz1",
    ]
    assert backward_pass.steps[10].notes == ["summed over axis 0: (4, 8) → (1, 8)"]


def test_the_record_holds_the_gradients_that_backward_gives():
    backward_pass, loss, tensors = xor()
    assert all(tensor.grad is None for tensor in tensors.values())
    loss.backward()
    recorded = {value.name: value.gradient for value in backward_pass.values}
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(recorded[name], tensor.grad)


FUNCTIONS = [
    lambda a, b: (a - b) / (b * a) - -a,
    lambda a, b: a**b + a**3 + 2**a + (-a) ** 2,
    lambda a, b: np.sqrt(a) * np.exp(-b) / np.log(1 + a),
    lambda a, b: np.cos(a.T @ a) @ b,
    lambda a, b: np.maximum(a, b) + np.clip(a, 0.7, 1.2) + np.where(a > 1, a, b),
    lambda a, b: a.max(axis=1) * a.mean(axis=1) + a.reshape(3, 2).sum(axis=0),
    lambda a, b: np.concatenate([a, np.stack([b, b * b])]) ** 2,
    lambda a, b: nn.softmax(a * b) * nn.relu(a - 1) + nn.log_softmax(a),
    lambda a, b: np.einsum("ij,j->i", a, b) * nn.binary_cross_entropy(a / 2, np.eye(2, 3)),
    lambda a, b: nn.softmax(a.reshape(1, 6)) ** 2 + a.max(),
]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_each_formula_computes_what_its_step_sent(f):
    rng = np.random.default_rng(0)
    backward_pass = explain(f(leaf(rng.random((2, 3)) + 0.5), leaf(rng.random(3) + 0.5)).sum())
    known = {**vars(np), **{value.name: value.data for value in backward_pass.values}}
    known |= {value.gradient_name: value.gradient for value in backward_pass.values}
    for step in backward_pass.steps:
        computed = eval(step.rule.split("= ", 1)[1], known)
        np.testing.assert_allclose(np.reshape(computed, step.target.shape), step.outgoing, 1e-5, err_msg=step.rule)


def test_formulas_read_as_a_person_would_write_them():
    x, p = leaf(np.arange(6.0)), leaf([0.2, 0.7])
    y = nn.softmax(x)
    assert rules(explain(y, np.ones(6))) == ["dx = (dy - sum(dy * y, axis=-1, keepdims=True)) * y"]
    assert rules(explain(x.max())) == ["dx = (x == loss) * (dloss / sum(x == loss, keepdims=True))"]
    assert rules(explain(np.maximum(x, 1), np.ones(6))) == ["dx = dout * ((x > 1) + (x == 1) * 0.5)"]
    assert rules(explain(nn.binary_cross_entropy(p, [0, 1])))[0].endswith("/ (p * (1 - p))")
    x = leaf([np.nan, 1.0])
    assert "isnan(x)" in rules(explain(x.max()))[0] and "~(x <= 1)" in rules(explain(np.maximum(x, 1).sum()))[1]


def test_a_name_cannot_change_what_a_formula_says():
    x, dx = leaf(1.0), leaf(2.0)
    assert rules(explain(x * dx)) == ["d(x) = dloss * dx", "ddx = dloss * x"]
    assert rules(explain(x * Tensor(2.0, name="a+b")))[0].endswith("* (a+b)")


def test_same_before_and_after_backward_and_the_update():
    model, X, y = nn.MLP([2, 3, 1], rng=0), np.eye(2), np.ones((2, 1))
    loss = nn.mse_loss(model(X), y)
    before = explain(loss)
    loss.backward()
    nn.SGD(model.parameters(), lr=0.5).step()
    grads = [p.grad.copy() for p in model.parameters()]
    after = explain(loss)
    assert (after.to_dot(), str(after)) == (before.to_dot(), str(before))
    for p, grad in zip(model.parameters(), grads, strict=True):
        np.testing.assert_array_equal(p.grad, grad)


def test_releases_nothing_and_outlives_the_graph():
    w = leaf([1.0, 2.0])
    first, second = np.sum(w * w), np.sum(np.sin(w))
    first.backward()
    backward_pass = explain(second)
    first.backward()
    second.backward()
    (w * 2).sum().backward()
    assert rules(backward_pass)[-1] == "dw = dt1 * cos(w)"
    with pytest.raises(RuntimeError, match="released"):
        explain(second)
    with pytest.raises(ValueError, match="read-only"):
        backward_pass.values[1].data[0] = 0


def test_keeps_nothing_alive_with_the_collector_off():
    w = leaf([1.0, 2.0])
    gc.disable()
    try:
        loss = np.sum(np.tanh(w))
        backward_pass = explain(loss)
        assert backward_pass.to_dot() and str(backward_pass)
        node, value = weakref.ref(loss.node), weakref.ref(backward_pass.values[1])
        del loss
        assert node() is None
        del backward_pass
        assert value() is None
    finally:
        gc.enable()


def test_shared_node_waits_for_every_contribution():
    x = leaf(3.0)
    h = x**2
    steps = explain(h * (h + 1)).steps
    assert [(step.outgoing, step.notes) for step in steps if step.target.name == "h"] == [
        (10, ["1 of 2 contributions received"]),
        (9, ["2 of 2 contributions received"]),
    ]
    assert (steps[-1].incoming, steps[-1].outgoing) == (19, 114)


def test_a_users_primitive_gets_its_formula_or_else_words():
    def in_place(g, out, x):
        g *= 3
        return g * x**2

    x = leaf([1.0, 2.0])
    for rule, expected in [
        (lambda g, out, x: g * 3 * x**2, "dx = dy * 3 * x**2"),
        (in_place, "dx = dy * 3 * x**2"),
        (lambda g, out, x: g * 3 * np.asarray(x) ** 2, "dx = cube's rule for x, applied to dy"),
    ]:
        y = autograd.primitive(lambda x: x**3, rule, name="cube")(x)
        step = explain(y, np.ones(2)).steps[0]
        assert (step.rule, step.outgoing.tolist()) == (expected, [3, 12])


def test_a_checkpoint_shows_the_ops_that_are_run_again(tmp_path):
    x, f = leaf([1.0, 2.0]), autograd.checkpoint(lambda x: np.sin(x) * x)
    y = f(f(x))
    backward_pass = explain(y.sum())
    y.sum().backward()
    assert rules(backward_pass)[1:4] == ["dt3 = dy * t2", "dt2 += dy * t3", "dt2 += dt3 * cos(t2)"]
    np.testing.assert_array_equal(backward_pass.values[-1].gradient, x.grad)
    assert [texts(box) for box in parts(drawn(backward_pass, tmp_path), "cluster")] == [["checkpoint"]] * 2


def test_indexing_assignment_and_unused_elements():
    x = leaf([-1.0, 4.0])
    with np.errstate(invalid="ignore"):
        y = np.sqrt(x)
    y[0] = 0
    steps = explain(y[1]).steps
    assert steps[0].rule == "dy = dloss added at [1], 0 elsewhere"
    assert steps[1].rule == "dt1 = dy with [0] set to 0"
    assert (steps[2].outgoing.tolist(), steps[2].notes) == ([0, 0.25], ["unused elements send back 0"])


def test_filling_a_large_array_does_not_keep_a_gradient_for_each_turn(tmp_path):
    x = leaf(np.ones(500))
    rows = np.zeros_like(x, shape=(200, 500))
    for i in range(200):
        rows[i] = x * i
    tracemalloc.start()
    backward_pass = explain(rows.sum(), max_nodes=24)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # all of them would take 160 MB
    assert next(v for v in backward_pass.values if v.name == "x").gradient[0] == sum(range(200))
    assert any(value.data is None for value in backward_pass.values) and texts(drawn(backward_pass, tmp_path))


def test_where_names_come_from():
    class Plain:
        def __init__(self):
            self.scale = leaf(2.0)

    model, net, params, layers = nn.MLP([2, 2], rng=0), Plain(), {"shift": leaf(1.0)}, [leaf(3.0)]
    given, twin, inputs = leaf(1.0, "w"), leaf(1.0, "w"), np.eye(2)
    backward_pass = explain(model(inputs).sum() * net.scale * params["shift"] * layers[0] * given * twin)
    names = [value.name for value in backward_pass.values]
    assert {"model.0.weight", "inputs", "net.scale", "shift", "layers[0]", "w", "w_2", "loss"} <= set(names)
    assert len(set(names)) == len(names)


AWKWARD = ['a"b', "<b>{x|y}</b>", "</script>", "a&amp;b", r"\N\G\n", "end\\", "权重", "]]>", "$title", "it's"]


def test_any_name_stays_text(tmp_path):
    backward_pass = explain(sum(leaf(1.0, name) for name in [*AWKWARD, "two\nlines\0", " ", "x" * 50_000]))
    assert {*AWKWARD, r"two\nlines\x00"} <= set(texts(drawn(backward_pass, tmp_path)))


def test_the_picture_has_numbers_rules_and_arrows_that_follow_the_gradient(tmp_path):
    backward_pass, _, tensors = xor()
    svg = drawn(backward_pass, tmp_path)
    cards = {card.get("id"): texts(card) for card in parts(svg, "node")}
    arrow = next(edge for edge in parts(svg, "edge") if texts(edge) == ["8", "dW2 = a1.T @ dz2"])
    source, target = arrow.find(f"{SVG}title").text.split("->")
    assert (cards[source][0], cards[target][0]) == ("t2 = a1 @ W2", "W2")
    assert {"dt2", "= dz2"} <= set(cards[source])
    gradient = backward_pass.steps[7].outgoing
    assert {f"{x:.4f}" for x in [*tensors["W2"].data.flat, *gradient.flat]} <= set(cards[target])
    assert float(svg.get("viewBox").split()[2]) < 950  # readable at a README's width


def test_opened_modules_are_boxes(tmp_path):
    model = nn.MLP([2, 3, 1], rng=0)
    svg = drawn(explain(model(np.eye(2)).sum(), opened=True), tmp_path)
    boxes = {texts(box)[0] for box in parts(svg, "cluster")}
    assert boxes == {"model: MLP", "model.0: Linear", "model.1: Tanh", "model.2: Linear"}


def test_no_label_crosses_the_side_of_a_box(tmp_path):
    def bounds(numbers):
        points = np.array(re.findall(r"-?[\d.]+", numbers), float).reshape(-1, 2)
        return points.min(0), points.max(0)

    model = nn.MLP([2, 8, 1], output="sigmoid", rng=1)
    svg = drawn(explain(nn.mse_loss(model(np.eye(4, 2)), np.eye(4, 1)), opened=True), tmp_path)
    boxes = [bounds(box.find(f"{SVG}path").get("d")) for box in parts(svg, "cluster")]
    shapes = [shape for edge in parts(svg, "edge") for shape in edge.iter(f"{SVG}polygon")]
    labels = [bounds(shape.get("points")) for shape in shapes if shape.get("fill") == "white"]
    assert len(labels) == 8
    for (low, high), (start, end) in itertools.product(labels, boxes):
        assert np.any((high < start) | (end < low)) or np.all((start <= low) & (high <= end))


def test_colours_darken_on_a_log_scale_and_special_values_stand_out():
    scale = Scale([1e-8, 1.0, 0, np.nan, np.inf])
    assert [scale.level(size) for size in (1e-8, 1e-4, 1)] == [0, 0.5, 1]
    lightness = [np.dot(list(bytes.fromhex(shade(k / 10)[1:])), [0.3, 0.59, 0.11]) for k in range(11)]
    assert np.all(np.diff(lightness) < 0)
    x = leaf([1.0, 1.0, 1.0])
    card = next(line for line in explain(x @ [0, np.inf, np.nan]).to_dot().splitlines() if "parameter ·" in line)
    assert all(colour in card for colour in (ZERO, INF, NAN))


@pytest.mark.parametrize(
    "data", [np.zeros((0, 3)), np.full((2, 2), 1e-320), [1e308, 1.0], np.ones((2, 2, 2), np.float16), np.ones((9, 9))]
)
def test_any_array_can_be_shown(data, tmp_path):
    backward_pass = explain(np.sum(leaf(data) * 1))
    assert str(np.shape(data)) in str(backward_pass)
    assert str(np.shape(data)) in backward_pass.save(tmp_path / "page.html").read_text("utf-8")


def test_a_leaf_alone(tmp_path):
    w = leaf(2.0)
    assert explain(w).steps == []
    assert "dw" in texts(drawn(explain(w), tmp_path))


def test_folds_modules_first_and_then_the_middle(tmp_path):
    model = nn.MLP([2] * 21, rng=0)
    loss = model(np.eye(2)).sum()
    by_module = " ".join(texts(drawn(explain(loss), tmp_path)))
    assert "each module is one card" in by_module and "left out" not in by_module
    svg = drawn(explain(loss, max_nodes=9), tmp_path)
    assert len(parts(svg, "node")) == 9
    assert {"model.0: Linear", "model.38: Linear"} <= set(texts(svg)) and "left out" in " ".join(texts(svg))


@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_a_huge_graph_stays_small_and_says_so(shape, tmp_path):
    h = w = leaf(np.ones(1000 if shape == "fan" else 1))
    if shape == "fan":
        h = np.stack(list(w))
    else:
        for _ in range(1000):
            h = np.sin(h) * w
    backward_pass = explain(h.sum())
    assert len(backward_pass.steps) > 2000
    page = backward_pass.save(tmp_path / "page.html").read_text("utf-8")
    assert len(page) < 1e6 and "Folded from" in page
    assert len(str(backward_pass).splitlines()) < 310 and "Folded" in str(backward_pass)


def test_the_page_of_a_large_network_stays_small(tmp_path):
    model, X = nn.MLP([784, 128, 10], rng=0), np.random.default_rng(0).random((64, 784))
    assert explain(nn.cross_entropy(model(X), np.arange(64) % 10)).save(tmp_path / "x.html").stat().st_size < 150_000


def test_the_table_is_aligned():
    lines = str(xor()[0]).splitlines()
    start = lines[1].index("rule")
    assert [re.split(r"\s\s", line[start:])[0] for line in lines[4:]] == rules(xor()[0])


def test_formats(tmp_path):
    backward_pass = explain(leaf(1.0) * 2)
    for suffix, start in {"png": b"\x89PNG", "PDF": b"%PDF", "dot": b"digraph", "html": b"<!doctype"}.items():
        assert backward_pass.save(tmp_path / "new" / f"x.{suffix}").read_bytes().startswith(start)
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        backward_pass.save(tmp_path / "x.jpg")


def test_without_graphviz_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[viz]"')):
        explain(leaf(1.0) * 2).save(tmp_path / "x.svg")
    assert not list(tmp_path.iterdir())


def test_bad_input():
    for args, options, kind, words in [
        ([1.0], {}, TypeError, "Tensor"),
        ([Tensor(1.0)], {}, RuntimeError, "requires_grad"),
        ([leaf([1.0, 2.0])], {}, ValueError, "scalar"),
        ([leaf([1.0, 2.0]), [1.0]], {}, ValueError, "shape"),
        ([leaf(1.0)], {"max_nodes": 1}, ValueError, "max_nodes"),
    ]:
        with pytest.raises(kind, match=words):
            explain(*args, **options)
