import numpy as np
import pytest

import nn

SETTINGS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    ("Adam", {"lr": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.01}),
    ("AdamW", {"lr": 0.1}),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("kind", "settings"), SETTINGS)
def test_each_optimiser_finds_the_bottom_of_a_bowl(kind, settings, dtype):
    p = nn.Parameter([3, -2], dtype=dtype)
    optimizer = getattr(nn, kind)([p], **settings)
    for step in range(200):
        optimizer.lr = settings["lr"] * (1 - step / 200)
        optimizer.zero_grad()
        ((p - 1) ** 2).sum().backward()
        optimizer.step()
    np.testing.assert_allclose(p.data, np.ones(2, dtype), atol=0.02, strict=True)


@pytest.mark.parametrize(("kind", "settings"), SETTINGS)
def test_steps_and_clipping_match_pytorch(kind, settings):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    ours = [nn.Parameter(rng.normal(size=shape)) for shape in [(2, 3), (), (4,)]]
    theirs = [torch.tensor(p.numpy(), requires_grad=True) for p in ours]
    optimizers = getattr(nn, kind)(ours, **settings), getattr(torch.optim, kind)(theirs, **settings)
    for step in range(12):
        for i, (p, q) in enumerate(zip(ours, theirs, strict=True)):
            p.grad = None if (step + i) % 4 == 0 else rng.normal(size=p.shape)
            q.grad = None if p.grad is None else torch.tensor(p.grad)
        assert nn.clip_grad_norm(ours, 2.5) == pytest.approx(torch.nn.utils.clip_grad_norm_(theirs, 2.5).item())
        for optimizer in optimizers:
            optimizer.step()
    for p, q in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(p.data, q.detach().numpy(), rtol=1e-10)


def test_momentum_adds_up_past_gradients():
    p = nn.Parameter(0.0)
    optimizer, p.grad = nn.SGD([p], lr=1, momentum=0.5), 1.0
    for expected in (-1, -2.5, -4.25):
        optimizer.step()
        assert p.item() == expected


@pytest.mark.parametrize(("kind", "expected"), [(nn.Adam, 1.9), (nn.AdamW, 1.8)])
def test_adams_first_step_is_the_learning_rate_and_only_adamw_decays_apart(kind, expected):
    p = nn.Parameter(2.0)
    p.grad = 123.0
    kind([p], lr=0.1, weight_decay=0.5).step()
    assert p.item() == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "kept"), [(0.1, 0.5), (1, 1), (1e30, 1)])
def test_clipping_keeps_the_direction_and_returns_the_norm(scale, kept):
    a, b, unused = (nn.Parameter([0], dtype=np.float32) for _ in range(3))
    a.grad, b.grad = [3 * scale], [4 * scale]
    assert nn.clip_grad_norm([a, b, a, unused], 1) == pytest.approx(5 * scale)
    np.testing.assert_allclose([a.grad[0], b.grad[0]], [0.6 * kept, 0.8 * kept], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: nn.SGD(model, 0.1), "parameters"),
        (lambda model: nn.SGD([], 0.1), "no parameters"),
        (lambda model: nn.SGD([model.weight * 2], 0.1), "computed"),
        (lambda model: nn.SGD(model.parameters(), -1), "lr"),
        (lambda model: nn.Adam(model.parameters(), betas=(0.9, 1)), "betas"),
        (lambda model: nn.clip_grad_norm(model.parameters(), -1), "max_norm"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(nn.Linear(1, 1))


def test_sgd_rounds_its_rate_for_each_dtype_afresh():
    params = [nn.Parameter(np.zeros(2), dtype=dtype) for dtype in (np.float16, np.float32, np.float64, np.float32)]
    for p in params:
        p.grad = np.ones(2)
    nn.SGD(params, lr=0.1).step()
    for p in params:
        np.testing.assert_array_equal(p.numpy(), np.full(2, -0.1, p.dtype), strict=True)
