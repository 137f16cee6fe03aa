"""Redraw the pictures of docs/seeing.md: python docs/images/redraw.py. Needs the dev extra and `chromium`."""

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


def screenshot(page_file, steps, image):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 560}, device_scale_factor=1.5)
        page.goto(page_file.resolve().as_uri())
        for _ in range(steps):
            page.keyboard.press("ArrowRight")
        page.screenshot(path=image, animations="disabled")


if __name__ == "__main__":
    xor().save(IMAGES / "xor.png")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        screenshot(xor().save("xor.html"), 11, IMAGES / "page.png")
        for name in ("scalar_chain", "shared_node", "vanishing_gradients"):
            runpy.run_path(str(EXAMPLES / f"{name}.py"))
            shutil.copy(f"out/{name}.png", IMAGES)
