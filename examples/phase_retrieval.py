"""Recover a complex image from the brightness of its diffraction patterns, by descending through an FFT."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from autograd import value_and_grad

SIZE, STEPS = 48, 300
OUT = Path("out")


def patterns(image, masks):
    """What a camera sees behind each mask. The phase of the light is lost."""
    return np.abs(np.fft.fft2(masks * image, norm="ortho"))


def misfit(image, masks, seen):
    return np.sum((patterns(image, masks) - seen) ** 2) / len(masks)


def main():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    truth = (0.3 + np.exp(-4 * (x**2 + y**2))) * np.exp(2j * np.sin(3 * x) * y)
    masks = rng.choice([1, 1j, -1, -1j], (6, SIZE, SIZE))
    seen = patterns(truth, masks)

    image = np.full((SIZE, SIZE), 0.5 + 0j)
    for step in range(STEPS + 1):
        loss, gradient = value_and_grad(misfit)(image, masks, seen)
        image -= 0.7 * gradient
        if step % 100 == 0:
            print(f"step {step:3}   misfit {loss:.2e}")
    image *= np.sign(np.vdot(image, truth))  # no pattern shows a phase that is common to the whole image
    print(f"Largest error: {np.abs(image - truth).max():.1e}")

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = {"one pattern": seen[0], "true phase": np.angle(truth), "recovered phase": np.angle(image)}
    for axes, (title, picture) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(picture)
        axes.set(title=title, xticks=[], yticks=[])
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "phase_retrieval.png", dpi=110)
    print(f"Saved {OUT / 'phase_retrieval.png'}")


if __name__ == "__main__":
    main()
