"""Why the backward pass needs a topological order: a value that is used twice must wait for both gradients."""

from autograd import Tensor, explain

x = Tensor(3.0, requires_grad=True)
h = x**2  # used twice: by the loss directly, and by way of u
u = h + 1
loss = h * u  # x**4 + x**2, whose slope at 3 is 114
loss.backward()

backward_pass = explain(loss)
print(backward_pass)

first, second = (step.outgoing for step in backward_pass.steps if step.target.name == "h")
slope = 2 * x.item()  # of h = x**2
print(f"\nh gets {first:g} straight from the loss and {second:g} by way of u, so dx = {x.grad:g}.")
print(f"Going on from h as soon as it is reached would give dx = {first * slope:g}.")
print(f"Going on again with its running total would give dx = {(first + first + second) * slope:g}.")
for suffix in ("svg", "png", "html"):
    print("wrote", backward_pass.save(f"out/shared_node.{suffix}"))
