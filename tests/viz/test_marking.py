"""`check`: marking gradients that were worked out by hand."""

import inspect
import textwrap

import numpy as np
import pytest

import nn
from autograd import Tensor, explain
from nn import reference

KEY = textwrap.dedent(inspect.getsource(reference.xor_gradients).split("\n\n")[1].partition("    return")[0])


def marked(right="", wrong=""):
    """The answer key of nn/reference.py, with one slip put in."""
    X, y = reference.XOR_INPUTS, reference.XOR_TARGETS
    W1, b1, W2, b2 = (Tensor(w + 0.1, requires_grad=True) for w in reference.xor_weights())
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    a2 = nn.sigmoid(z2)
    backward_pass = explain(nn.mse_loss(a2, y))
    work = {"X": X, "y": y, "a1": a1.data, "a2": a2.data, "W2": W2.data, "error": a2.data - y}
    assert right in KEY
    exec(KEY.replace(right, wrong), {}, work)
    return backward_pass.check(work)


def test_the_answer_key_is_right():
    marks = marked()
    assert marks and marks.first_wrong is None and str(marks).endswith("All 8 are right.")
    assert [mark.key for mark in marks.marks] == ["da2", "dz2", "db2", "da1", "dW2", "dz1", "db1", "dW1"]


@pytest.mark.parametrize(
    ("right", "wrong", "first", "words"),
    [
        ("2 / y.size", "1 / y.size", "da2", "exactly half"),
        ("2 / y.size", "2", "da2", "exactly 4 times"),
        ("* error", "* -error", "da2", "the sign is wrong"),
        ("a1.T @ dz2", "dz2.T @ a1", "dW2", "it is the transpose"),
        ("dz1.sum(axis=0, keepdims=True)", "dz1", "db1", "a sum over axis 0 is missing"),
        ("dz1.sum(axis=0,", "dz1.sum(axis=1,", "db1", "wrong axis"),
        ("dz1.sum(", "dz1.mean(", "db1", "exactly a quarter"),
        ("da1 * (1 - a1**2)", "da1", "dz1", "the factor 1 - a1 * a1 is missing"),
        ("(1 - a2)", "(1 + a2)", "dz2", "the sign of a2 is wrong"),
    ],
)
def test_the_first_slip_is_marked_and_described(right, wrong, first, words):
    marks = marked(right, wrong)
    assert not marks and marks.first_wrong == first and words in " ".join(str(marks).split())
    assert [mark.key for mark in marks.marks if mark.verdict == "wrong"] == [first]


def test_later_lines_inherit_the_error_and_the_rule_is_in_the_students_names():
    marks = marked("dz2 @ W2.T", "2 * dz2 @ W2.T")
    verdicts = {mark.key: mark.verdict for mark in marks.marks if mark.verdict != "right"}
    assert verdicts == {"da1": "wrong", "dz1": "inherited", "db1": "inherited", "dW1": "inherited"}
    assert "The rule is: da1 = dz2 @ W2.T" in str(marks) and "only inherits the error in da1" in str(marks)


def test_a_second_slip_does_not_hide_behind_the_first():
    x = Tensor([1.0, 2.0], requires_grad=True)
    h = np.sin(x)
    dh = h.data
    marks = explain(np.sum(h * h)).check({"dh": dh, "dx": -dh * np.cos(x.data)})
    assert [mark.verdict for mark in marks.marks] == ["wrong", "wrong"] and "sign" in marks.marks[1].remark


def test_a_missing_contribution_at_a_shared_node():
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    u = h + 1
    marks = explain(h * u).check({"du": 9, "dh": 10, "dx": 60, "data": "is ignored"})
    assert [mark.verdict for mark in marks.marks] == ["right", "wrong", "inherited"]
    assert "the contribution by way of u is missing" in marks.marks[1].remark


def test_float32_work_is_right_and_nonsense_is_wrong():
    w = Tensor(np.linspace(1, 2, 5), requires_grad=True)
    backward_pass = explain(np.sum(np.sin(w)))
    assert backward_pass.check({"dw": np.cos(w.data.astype(np.float32))})
    for answer in None, "cos", np.full(5, np.nan), [], np.cos(w.data) * 1.001:
        assert backward_pass.check({"dw": answer}).first_wrong == "dw"


def test_it_raises_if_no_name_matches():
    W = Tensor(1.0, requires_grad=True)
    with pytest.raises(ValueError, match="would be dW"):
        explain(W * 2).check({"grad_W": 2})
    with pytest.raises(TypeError, match="locals"):
        explain(W * 2).check([2])


def test_a_plain_forward_pass_is_matched_by_its_numbers():
    model, X = nn.MLP([2, 3, 3], rng=0), np.eye(2)
    loss = np.sum(model(X) ** 2)
    backward_pass = explain(loss)
    loss.backward()
    Ws, (b1, b2) = [model[0].weight.numpy(), model[2].weight.numpy()], np.zeros((2, 3))
    work = {"Ws": Ws, "b1": b1, "b2": b2, "db1": model[0].bias.grad, "db2": model[2].bias.grad}
    work["dWs"] = [model[0].weight.grad, model[2].weight.grad]
    assert len(backward_pass.check(work).marks) == 4 and backward_pass.check(work)
    assert backward_pass.check(work | {"db1": b1 + 99}).first_wrong == "db1"
    halved = work["dWs"][0] / 2
    updated = {"Ws": [Ws[0] - 0.1 * halved, Ws[1]], "dWs": [halved, work["dWs"][1]]}
    assert backward_pass.check(work | updated).first_wrong == "dWs[0]"
    assert "NOT CHECKED: dq" in str(backward_pass.check(work | {"q": np.ones(7), "dq": np.ones(7)}))


def test_numbers_count_for_more_than_a_name_and_a_forward_slip_is_named():
    x = Tensor([1.0, 2.0], requires_grad=True)
    h1 = 2 * x
    h2 = np.sin(h1)
    backward_pass = explain(np.sum(h2 * h2))
    assert backward_pass.check({"h1": h2.data, "dh1": 2 * h2.data})
    assert "Your h1 differs" in str(backward_pass.check({"h1": x.data + 5, "dh1": x.data}))


def test_either_slope_at_a_kink_and_a_broadcast_gradient_are_right():
    w = Tensor([-1.0, 0.0, 2.0], requires_grad=True)
    z = 3 * w
    y = np.maximum(z, 0)
    backward_pass = explain(y.sum())
    for dz in [0, 0, 1], [0, 1, 1]:
        assert backward_pass.check({"dy": 1, "dz": dz, "dw": 3 * np.array(dz)})
    assert backward_pass.check({"dz": [1, 0, 1]}).first_wrong == "dz"


def test_a_rule_defines_the_names_that_the_student_lacks():
    z = Tensor([[1.0, 2.0], [0.5, 0.1]], requires_grad=True)
    marks = explain(nn.cross_entropy(z, [0, 1])).check({"dz": nn.softmax(z).data / 2})
    assert "one_hot is missing" in str(marks) and "where logp1 = log_softmax(z" in str(marks)


def test_a_slip_is_followed_back_through_an_op_with_several_outputs():
    h = Tensor([[2.0, 1.0], [1.0, 3.0]], requires_grad=True)
    u = np.multiply(*np.linalg.qr(h))
    marks = explain(np.sum(u * u)).check({"du": u.data, "dh": np.ones((2, 2))})
    assert marks.first_wrong == "du" and "du" in marks.marks[1].remark
