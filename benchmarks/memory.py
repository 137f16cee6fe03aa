"""How much the process grows while it trains a deep network for three steps. Each case needs a fresh process."""

import multiprocessing
import resource
import sys

import numpy as np

DEPTH, WIDTH, ROWS = 40, 256, 4096
BLOCKS = {
    "ReLU": lambda nn, **dtype: [nn.Linear(WIDTH, WIDTH, **dtype), nn.ReLU()],
    "LayerNorm and GELU": lambda nn, **dtype: [
        nn.Linear(WIDTH, WIDTH, **dtype),
        nn.LayerNorm(WIDTH, **dtype),
        nn.GELU(),
    ],
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def growth(library, block):
    X = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)
    if library == "pytorch":
        import torch
        from torch import nn

        X, optimizer, dtype = torch.from_numpy(X), torch.optim.SGD, torch.float32
    else:
        import nn

        optimizer, dtype = nn.SGD, np.float32
    model = nn.Sequential(*[layer for _ in range(DEPTH) for layer in BLOCKS[block](nn, dtype=dtype)])
    optimizer = optimizer(model.parameters(), 1e-3)
    before = peak_megabytes()
    for _ in range(3):
        optimizer.zero_grad()
        loss = (model(X) ** 2).mean()
        loss.backward()
        optimizer.step()
    return peak_megabytes() - before


def measure(library):
    found = {}
    for block in BLOCKS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            found[block] = pool.apply(growth, (library, block))
    return found
