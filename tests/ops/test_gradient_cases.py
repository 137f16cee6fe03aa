"""Small cases modelled on faults that users reported in other engines."""

import json
from pathlib import Path

import numpy as np
import pytest

import nn
from autograd import Tensor, grad, hessian

CASES = json.loads((Path(__file__).parents[1] / "data" / "gradient_cases.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, from the forward pass


def evaluate(case, values):
    return eval(case["expr"], {"np": np, "nn": nn, **dict(zip(case["inputs"], values, strict=True))})


def inputs(case):
    return [np.array(value, case["dtype"]) for value in case["inputs"].values()]


def check(found, case, name):
    expected = np.array(case["grads"][name], case["dtype"])
    tolerance = 100 * np.finfo(expected.dtype).eps
    if case.get("or_nan"):
        found = np.where(np.isnan(found), expected, found)
    np.testing.assert_allclose(found, expected, case.get("rtol", tolerance), case.get("atol", tolerance), strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_transforms(case):
    derivative = grad if case["order"] == 1 else hessian
    for name in case["grads"]:
        position = list(case["inputs"]).index(name)
        check(derivative(lambda *values: evaluate(case, values), position)(*inputs(case)), case, name)


@pytest.mark.parametrize("case", [case for case in CASES if case["order"] == 1], ids=lambda case: case["id"])
def test_backward(case):
    tensors = [Tensor(value, requires_grad=True) for value in inputs(case)]
    result = evaluate(case, tensors)
    np.testing.assert_allclose(result.numpy(), evaluate(case, inputs(case)), rtol=1e-6, strict=True)
    result.backward()
    for name, tensor in zip(case["inputs"], tensors, strict=True):
        check(tensor.grad, case, name)
