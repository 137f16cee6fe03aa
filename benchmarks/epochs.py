"""Five epochs of 784-128-10 on Fashion-MNIST: float32, ReLU, Adam, batch 64."""

import gzip
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
EPOCHS = 5


def load(part):
    images, labels = (gzip.decompress((FOLDER / f"{part}-{kind}-ubyte.gz").read_bytes()) for kind in KINDS)
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return pixels.astype(np.float32) / 255, np.frombuffer(labels, np.uint8, offset=8).astype(np.int64)


KINDS = "images-idx3", "labels-idx1"


def glassgrad():
    import nn

    def train(X, y):
        model = nn.MLP([784, 128, 10], "relu", rng=0, dtype=np.float32)
        optimizer = nn.Adam(model.parameters())
        nn.fit(model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=EPOCHS, batch_size=64, rng=0)
        return lambda X: model(X).argmax(1)

    return train


def glassgrad_without_extras():
    sys.modules["llvmlite"] = None
    return glassgrad()


def scikit_learn():
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")  # that five epochs have not converged
    return lambda X, y: MLPClassifier((128,), batch_size=64, max_iter=EPOCHS, random_state=0).fit(X, y).predict


def pytorch():
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def train(X, y):
        X, y = torch.from_numpy(X), torch.from_numpy(y)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(X)).split(64):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(X[rows]), y[rows]).backward()
                optimizer.step()
        return lambda X: model(torch.from_numpy(X)).argmax(1).numpy()

    return train


def measure(library):
    if not FOLDER.exists():
        return {}
    build = {"eager": glassgrad_without_extras, "numba": glassgrad, "scikit-learn": scikit_learn, "pytorch": pytorch}[
        library
    ]
    train, data, (X, y) = build(), load("train"), load("t10k")
    start = time.perf_counter()
    predict = train(*data)
    return {"seconds": time.perf_counter() - start, "accuracy": float(np.mean(predict(X) == y))}
