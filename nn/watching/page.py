"""The page of a run. assets/run.js draws it."""

from __future__ import annotations

import numpy as np

import autograd
from nn.diagnosis.report import Diagnosis
from nn.watching.recorder import Recorder

PARTS = "run.html", "run.css", "charts.js", "network.js", "run.js"


def as_page(findings: Diagnosis, recorder: Recorder) -> autograd.Page:
    from importlib.resources import files  # here, to keep importing quick

    run, fit = recorder.history, recorder.fit
    record = {
        "findings": [str(finding).splitlines() for finding in findings],
        "verdict": findings.verdict,
        "count": run.count,
        "curve": {"steps": run.steps, "losses": run.loss},
        "frames": [vars(frame) for frame in [*recorder.frames, recorder.last] if frame],
        "data": fit and fit.record(),
    }
    title = f"Training of {type(recorder.model).__name__}"
    return autograd.Page(title, [files("nn.watching") / "assets" / name for name in PARTS], _plain(record))


def _plain(x: object) -> object:
    """For JSON, which has no NaN. Four digits keep the page small."""
    x = x.tolist() if isinstance(x, np.ndarray | np.generic) else x
    if isinstance(x, dict):
        return {key: _plain(item) for key, item in x.items()}
    if isinstance(x, list):
        return [*map(_plain, x)]
    return x if not isinstance(x, float) else float(f"{x:.4g}") if abs(x) < 1e308 else None
