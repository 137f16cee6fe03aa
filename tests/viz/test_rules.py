"""Every printed rule runs as printed, with NumPy's names in scope, or else is plainly in words."""

import ast

import numpy as np
import pytest
from op_table import TABLE

from autograd import Tensor, explain
from autograd.engine.trees import leaves


def is_code(text):
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:
        return False
    return True


def assert_rules_run(backward_pass):
    known = {**vars(np), "np": np, "fft": np.fft}
    for value in (value for value in backward_pass.values if not isinstance(value.array, tuple)):
        known |= {value.name: value.data, value.gradient_name: value.gradient}
    for step in backward_pass.steps[:60]:
        formula = step.rule.partition("= ")[2]
        assert is_code(formula) == step.formula.is_code, step.rule
        if is_code(formula):
            result = eval(formula, known)
            assert np.shape(result) == step.target.shape, step.rule
            np.testing.assert_allclose(result, step.outgoing, 1e-4, 1e-5, err_msg=step.rule)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", TABLE, ids=str)
def test_each_row_of_the_table(row):
    f, _arrays = row.sample(1)  # explain takes no name that starts with _
    _results = leaves(f(*[Tensor(x, requires_grad=x.dtype.kind in "fc") for x in _arrays]))
    for y in [y for y in _results if isinstance(y, Tensor) and y.requires_grad][:2]:
        assert_rules_run(explain(y, np.cos(y.numpy()) + 0.1))


def test_a_sum_keeps_its_dimensions():
    x, s = Tensor(np.ones((2, 3))), Tensor([[1.0], [2.0]], requires_grad=True)
    y = x * s
    assert explain(y, np.ones((2, 3))).steps[0].rule == "ds = sum(dy * x, axis=1, keepdims=True)"


def test_a_name_that_hides_one_of_numpys():
    sum = Tensor([1.0], requires_grad=True)
    backward_pass = explain(sum * np.eye(2), np.ones((2, 2)))
    assert "np.sum(" in backward_pass.steps[0].rule
    assert_rules_run(backward_pass)
