"""Random programs with shared subexpressions, views and assignment, against NumPy and finite differences."""

import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_allclose
from programs import programs

from autograd import checkpoint, grad, hvp, jvp
from autograd.testing import check_op


@given(programs())
@settings(max_examples=3 * settings().max_examples)
def test_values_and_two_derivatives(case):
    program, arrays = case
    check_op(program, *arrays)


@given(programs())
def test_every_route_to_a_derivative_agrees(case):
    program, (x, y) = case
    slopes = grad(program, (0, 1))(x, y)
    assert_allclose(grad(checkpoint(program), (0, 1))(x, y), slopes, atol=1e-10)
    assert_allclose(jvp(program, (x, y), (y, x))[1], np.vdot(slopes, (y, x)), atol=1e-10)
    forward_over_reverse = jvp(grad(program, (0, 1)), (x, y), (y, x))[1]
    assert_allclose(hvp(lambda pair: checkpoint(program)(*pair), (x, y), (y, x)), forward_over_reverse, atol=1e-10)
