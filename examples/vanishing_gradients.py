"""Twenty sigmoid layers. A sigmoid's slope is at most 1/4, so the gradient fades on its way to the first."""

import numpy as np

import nn
from autograd import explain


class SigmoidLayer(nn.Linear):
    def forward(self, x):
        return nn.sigmoid(super().forward(x))


rng = np.random.default_rng(0)
X, y = rng.standard_normal((32, 16)), rng.random((32, 16))
model = nn.Sequential(*[SigmoidLayer(16, 16, rng=rng) for _ in range(20)])
loss = nn.mse_loss(model(X), y)
loss.backward()

print("layer  largest weight gradient")
for depth, weight in enumerate(model.parameters()[::2]):
    print(f"{depth:5}  {np.abs(weight.grad).max():.1e}")

backward_pass = explain(loss)  # too many nodes to read, so each layer is folded into one card
for suffix in ("svg", "png", "html"):
    print("wrote", backward_pass.save(f"out/vanishing_gradients.{suffix}"))
