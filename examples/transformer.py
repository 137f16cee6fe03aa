"""A tiny character-level transformer learns to add. Its attention is a few lines of plain NumPy."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nn
from autograd import no_grad

OUT = Path("out")
FLOAT = np.float32
WIDTH, HEADS, DEPTH = 48, 4, 2

ALPHABET = "0123456789+="
PROMPT, LENGTH = len("47+85="), len("47+85=132")


class Attention(nn.Module):
    """Each position takes a weighted average of the values at it and before it."""

    def __init__(self, **options):
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH, **options) for _ in range(4))

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = (f(x).reshape(batch, length, HEADS, -1).swapaxes(1, 2) for f in (self.query, self.key, self.value))
        scores = q @ k.mT / (WIDTH // HEADS) ** 0.5
        weights = nn.softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf))
        return self.mix((weights @ v).swapaxes(1, 2).reshape(x.shape))


class Residual(nn.Module):
    def __init__(self, layer):
        self.norm, self.layer = nn.LayerNorm(WIDTH, dtype=FLOAT), layer

    def forward(self, x):
        return x + self.layer(self.norm(x))


class Transformer(nn.Module):
    """Gives, at each position, the logits of the next character."""

    def __init__(self, rng):
        options = {"rng": rng, "dtype": FLOAT}
        self.characters = nn.Embedding(len(ALPHABET), WIDTH, **options)
        self.positions = nn.Embedding(LENGTH, WIDTH, **options)
        self.blocks = []
        for _ in range(DEPTH):
            self.blocks += (
                Residual(Attention(**options)),
                Residual(nn.MLP([WIDTH, 4 * WIDTH, WIDTH], "gelu", **options)),
            )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH, dtype=FLOAT), nn.Linear(WIDTH, len(ALPHABET), **options))

    def forward(self, text):
        x = self.characters(text) + self.positions(np.arange(text.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def every_sum():
    lines = [f"{a:02}+{b:02}={a + b:03}" for a in range(100) for b in range(100)]
    return np.array([[ALPHABET.index(character) for character in line] for line in lines])


def answer_loss(logits, following):
    """Only the answer is scored, since nothing predicts the question."""
    return nn.cross_entropy(logits[:, PROMPT - 1 :], following[:, PROMPT - 1 :])


@no_grad()
def complete(model, text):
    """Write the likeliest next character, one at a time."""
    while text.shape[1] < LENGTH:
        text = np.column_stack([text, model(text)[:, -1].argmax(-1)])
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train only briefly")
    quick = parser.parse_args().quick

    rng = np.random.default_rng(0)
    held_out, train = np.split(rng.permutation(every_sum()), [500])
    train = train[:1000] if quick else train
    model = Transformer(rng)
    print(f"{sum(p.size for p in model.parameters()):,} parameters learn from {len(train):,} lines like 47+85=132.")
    start = time.perf_counter()
    history = nn.fit(
        model,
        train[:, :-1],
        train[:, 1:],
        loss=answer_loss,
        optimizer=nn.AdamW(model.parameters(), lr=2e-3),
        epochs=2 if quick else 10,
        batch_size=64,
        validation=(held_out[:, :-1], held_out[:, 1:]),
        rng=rng,
        progress=sys.stderr.isatty(),
    )
    if history.stopped:
        sys.exit(1)
    print(f"In {time.perf_counter() - start:.0f} s the loss fell from {history.loss[0]:.3f} to {history.loss[-1]:.3f}.")

    written = complete(model, held_out[:, :PROMPT])
    right = (written == held_out).all(axis=1)
    print(f"\nOf {len(held_out)} sums that it never saw, it gets {right.mean():.1%} right:")
    for line, is_right in zip(written[:6], right[:6], strict=True):
        print(f"  {''.join(ALPHABET[i] for i in line)}  {'right' if is_right else 'wrong'}")

    OUT.mkdir(exist_ok=True)
    figure = Figure(figsize=(6.4, 4), dpi=150, layout="constrained")
    history.plot(figure.subplots()).set_title("Learning to add")
    figure.savefig(OUT / "transformer_loss.png")
    print(f"\nThe loss curve is in {OUT / 'transformer_loss.png'}.")


if __name__ == "__main__":
    main()
