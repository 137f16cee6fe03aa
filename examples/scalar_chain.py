"""The chain rule on single numbers: one input, one hidden unit, one output and a squared error."""

import numpy as np

from autograd import Tensor, explain

x, y = Tensor(1.5), Tensor(1.0)
w1, b1 = Tensor(0.8, requires_grad=True), Tensor(0.0, requires_grad=True)
w2, b2 = Tensor(-0.5, requires_grad=True), Tensor(0.3, requires_grad=True)

z1 = w1 * x + b1
a1 = np.tanh(z1)
z2 = w2 * a1 + b2
error = z2 - y
loss = error**2
loss.backward()

backward_pass = explain(loss)
print(backward_pass)
print(f"\nloss {loss:.5f}; dw1 {w1.grad:.5f}, db1 {b1.grad:.5f}, dw2 {w2.grad:.5f}, db2 {b2.grad:.5f}")
for suffix in ("svg", "png", "html"):
    print("wrote", backward_pass.save(f"out/scalar_chain.{suffix}"))
