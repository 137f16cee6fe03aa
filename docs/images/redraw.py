"""Redraw the manual's pictures: python docs/images/redraw.py. Needs the dev extra and `chromium`."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import nn
from autograd import Tensor, explain

IMAGES = Path(__file__).resolve().parent
EXAMPLES = IMAGES.parents[1] / "examples"


def xor():
    rng = np.random.default_rng(1)
    X, y = Tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), Tensor([[0.0], [1], [1], [0]])
    W1, b1 = Tensor(rng.standard_normal((2, 8)), requires_grad=True), Tensor(np.zeros((1, 8)), requires_grad=True)
    W2, b2 = Tensor(rng.standard_normal((8, 1)), requires_grad=True), Tensor(np.zeros((1, 1)), requires_grad=True)
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    a2 = nn.sigmoid(z2)
    loss = np.mean((a2 - y) ** 2)
    return explain(loss)


def scalars():
    rng = np.random.default_rng(0)

    def neuron(inputs):
        bias, *weights = (Tensor(w, requires_grad=True) for w in rng.uniform(-1, 1, len(inputs) + 1))
        return np.tanh(sum((w * x for w, x in zip(weights, inputs, strict=True)), bias))

    _layer = [2.0, 3.0, -1.0]
    for width in 4, 4, 1:
        _layer = [neuron(_layer) for _ in range(width)]
    out = _layer[0]
    return explain((out - 1) ** 2)


def shared_node():
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    u = h + 1
    return explain(h * u)


def screenshot(page_file, frame, image, click=None, height=640):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": height}, device_scale_factor=1.5)
        page.goto(page_file.resolve().as_uri())
        page.locator("#slider").fill(str(frame))
        if click:
            page.locator(click).first.click()
        page.mouse.move(0, 0)
        page.evaluate("document.activeElement.blur()")
        page.screenshot(path=image, animations="disabled")


if __name__ == "__main__":
    xor().save(IMAGES / "xor.png")
    scalars().save(IMAGES / "scalars.png")
    shared_node().save(IMAGES / "worksheet.png", blank=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        screenshot(xor().save("xor.html"), 8, IMAGES / "page.png", click="#outgoing td")
        runpy.run_path(str(EXAMPLES / "xor.py"), run_name="__main__")
        screenshot(Path("out/xor_run.html"), 88, IMAGES / "run.png", height=690)
        for name in ("scalar_chain", "shared_node", "vanishing_gradients"):
            runpy.run_path(str(EXAMPLES / f"{name}.py"))
            shutil.copy(f"out/{name}.png", IMAGES)
