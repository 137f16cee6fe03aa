"""The convention for complex gradients, at each of the ways in and out."""

import numpy as np
import pytest
from helpers import leaf
from numpy.testing import assert_allclose

import nn
from autograd import Graph, explain, grad, hessian, hvp, jacobian, jit, jvp, vjp

Z = np.array([1 + 2j, 0.5 - 1j, -2 + 0.25j])


def test_subtracting_a_gradient_descends():
    z = leaf(Z)
    w = z * 1j
    loss = np.sum(abs(w) ** 2)
    graph = Graph(loss)
    assert_allclose(graph.gradients({graph.find(loss): np.float64(1)})[graph.find(z)], 2 * Z)
    assert_allclose(explain(loss).steps[-1].outgoing, 2 * Z)
    loss.backward()
    assert_allclose([z.grad, w.grad], [2 * Z, 2j * Z])
    fast = jit(grad(lambda z: np.sum(z.real + 3 * z.imag**2)))
    assert_allclose([fast(Z), fast(Z)], [1 + 6j * Z.imag] * 2)


def test_vjp_is_the_adjoint_of_jvp():
    def f(z):
        return np.fft.fft(z * z.conj() + np.sin(z))

    tangent, cotangent = Z[::-1], Z * Z
    pushed, pulled = jvp(f, (Z,), (tangent,))[1], vjp(f, Z)[1](cotangent)[0]
    assert_allclose(pushed, (f(Z + 1e-6 * tangent) - f(Z - 1e-6 * tangent)) / 2e-6, rtol=1e-7)
    assert_allclose(np.vdot(cotangent, pushed).real, np.vdot(pulled, tangent).real)
    z = leaf(Z)
    f(z).backward(cotangent)
    assert_allclose(z.grad, pulled)


def test_a_jacobian_is_the_complex_derivative_where_there_is_one():
    assert_allclose(jacobian(np.sin)(Z), np.diag(np.cos(Z)))
    assert_allclose(jacobian(lambda x: np.exp(1j * x))(Z.real), np.diag(1j * np.exp(1j * Z.real)))
    assert_allclose(jacobian(np.abs)(Z), np.diag(Z / abs(Z)))
    with pytest.raises(ValueError, match="no one Jacobian"):
        jacobian(np.conj)(Z)


def test_second_derivatives_hold_where_a_modulus_is_zero():
    assert_allclose(hessian(lambda x: np.sum(abs(np.fft.fft(x)) ** 2))(np.zeros(3)), 6 * np.eye(3), atol=1e-12)
    assert_allclose(hvp(lambda z: abs(z) ** 4, 1 + 1j, 1j), 8 + 16j)


def test_a_printed_rule_gives_the_gradient_beside_it():
    z = leaf(Z, name="z")
    w = np.exp(z)
    s = np.fft.fft(w)
    for step in explain(np.sum(abs(s))).steps[-2:]:
        scope = {**vars(np), "fft": np.fft, "w": w.numpy(), step.source.gradient_name: step.incoming}
        assert_allclose(eval(step.formula.text, scope), step.outgoing)


def test_complex_parameters_train_and_are_saved(tmp_path):
    first, second = nn.Module(), nn.Module()
    first.z, second.z = nn.Parameter(Z), nn.Parameter(Z)
    optimizer = nn.Adam(first.parameters(), 0.1)
    for _ in range(300):
        optimizer.zero_grad()
        np.sum(abs(first.z - 1j) ** 2).backward()
        nn.clip_grad_norm(first.parameters(), 1)
        optimizer.step()
    nn.save(tmp_path / "model", first, optimizer)
    nn.load(tmp_path / "model", second, nn.Adam(second.parameters()))
    assert_allclose(second.z.numpy(), 1j, atol=1e-3)
    with pytest.raises(TypeError, match="real numbers"):
        nn.relu(first.z)
