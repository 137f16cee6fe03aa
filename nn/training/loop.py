"""`fit`: the four-line training loop, with batches, held-out loss and a safe way to stop."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from autograd import Tensor, jit
from nn.layers.activations import Array
from nn.layers.basic import Seed, generator
from nn.layers.module import Module, places
from nn.layers.normalisation import BatchNorm
from nn.training.checks import CLASSIFYING, bare, check_arguments, checked_loss, unignored
from nn.training.data import Loss, Rows, as_rows, check_columns, check_labels, dtype_of, evaluating, in_mode
from nn.training.history import History
from nn.training.optim import Optimizer
from nn.training.rewind import Diverged, Rewinder

WORTH_COMPILING, WORTH_NATIVE_CODE = 400, 2000  # steps


def fit(
    model: Module,
    X: Array,
    y: Array,
    *,
    loss: Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    validation: tuple[Array, Array] | None = None,
    rng: Seed = None,
    progress: bool = True,
    callback: Callable[[History], object] | None = None,
) -> History:
    """Train `model` on the rows of `X` and `y`, and return each epoch's mean loss.

    With a `batch_size`, each epoch cuts its batches from `rng.permutation(len(X))`. Without one,
    it takes all the rows in order. `validation` is a pair `(X, y)` that is scored after each epoch.
    On Ctrl-C, or a loss that is not finite, it keeps the last good weights and sets `history.stopped`.
    `callback(history)` runs after each epoch, in eval mode. It may change the learning rate or the
    weights, and a true result stops the training.
    """
    check_arguments(model, loss, optimizer, epochs, batch_size, validation, callback)
    if validation is not None:
        check_columns(X, validation[0], "X")
        check_columns(y, validation[1], "y")
    listed = [*model.parameters(), *optimizer.params]  # now, since running the model may make new layers
    X, y = as_rows(model, X, y)
    if bare(loss) in CLASSIFYING or y.dtype.kind != "f" or X.dtype.kind != "f":
        check_labels(model, loss, X, unignored(loss, y), batch_size or len(X), "training data")
    if validation is not None:
        validation = as_rows(model, *validation, names=("validation X", "validation y"))
        check_labels(
            model, loss, validation[0], unignored(loss, validation[1]), batch_size or len(X), "validation data"
        )

    def step(x: Array, y: Array, loss: Loss = loss) -> Tensor:
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return value

    spans = _spans(model, len(X), batch_size)
    counts = Counter(end - start for start, end in spans)  # an epoch's last batch may be of another size
    may_compile = _is_all_ours(model, loss, optimizer)
    step_for = {size: _compiled(step, epochs * count) if may_compile else step for size, count in counts.items()}
    first = [functools.partial(step, loss=functools.partial(checked_loss, loss, listed))]  # only that step is checked
    everything = [] if batch_size else [X[:], y[:]]

    def step_on(rows: np.ndarray | None) -> float:
        batch = everything if rows is None else [X[rows], y[rows]]
        return (first.pop() if first else step_for[len(batch[0])])(*batch).item()

    def score(X: Rows, y: Rows) -> float:
        with evaluating(model):
            parts = ((X[start:end], y[start:end]) for start, end in _spans(model, len(X), batch_size))
            return sum(loss(model(x), target).item() * (len(x) / len(X)) for x, target in parts)

    history, rewinder = History(), Rewinder(model, optimizer, step_on)
    rng = generator(rng) if batch_size else None
    bar, between_steps = _bar(progress, epochs * len(spans), history), False
    with in_mode(model, True), np.errstate(all="ignore"), bar as tick, _deferred_ctrl_c() as pressed:
        try:
            for epoch in range(epochs):
                order, mean = rng.permutation(len(X)) if rng else None, 0.0
                if rng in rewinder.generators:
                    rewinder.copy_next()
                for start, end in spans:
                    mean += rewinder.advance(None if order is None else order[start:end]) * ((end - start) / len(X))
                    tick()
                    if pressed:
                        between_steps = True
                        raise KeyboardInterrupt
                if (callback is not None or epoch == epochs - 1) and not rewinder.weights_are_finite():
                    raise Diverged("a weight stopped being finite")
                if validation is not None:
                    if not math.isfinite(held_out := score(*validation)):
                        raise Diverged(f"the held-out loss became {held_out}")
                    history.val_loss.append(held_out)
                history.loss.append(mean)
                if callback is not None:
                    with in_mode(model, False):
                        is_done = callback(history)
                    if is_done:
                        history.stopped = f"The callback stopped training after epoch {epoch}."
                        return history  # as planned, so with no warning
                    rewinder.copy_next()
        except Diverged as error:
            largest = float(np.finfo(dtype_of(model)).max) / y.array.size  # so that one sum of it all is finite
            outcome = _recover(rewinder, lambda: abs(score(X, y)) < largest)
            history.stopped = f"Stopped in epoch {len(history.loss)}: {error}. {outcome}"
        except KeyboardInterrupt:
            if not between_steps:  # the update may have begun
                rewinder.undo(0)
            history.stopped = f"Interrupted in epoch {len(history.loss)}. The model holds a whole step's weights."
        except Exception:
            if not rewinder.has_stepped():  # a refused first batch leaves no trace in the running statistics
                rewinder.undo(0)
            raise
    if history.stopped:
        del history.val_loss[len(history.loss) :]
        optimizer.zero_grad()
        warnings.warn(history.stopped, RuntimeWarning, stacklevel=2)
    return history


def _compiled(step: Callable[..., Tensor], calls: int) -> Callable[..., Tensor]:
    """The quickest form of a step that is to be called so often, counting the time that it takes to compile."""
    if calls >= WORTH_NATIVE_CODE:
        with contextlib.suppress(ImportError):  # llvmlite is an extra
            return jit(step, backend="numba", exact=True)
    return jit(step) if calls >= WORTH_COMPILING else step


def _is_all_ours(model: Module, loss: Loss, optimizer: Optimizer) -> bool:
    """Whether a step runs only nn's own code, which compiles to the very same numbers and has no side effects."""
    modules = [module for _, module in model.named_modules()]
    held = [*(place.value for place in places(model)), *vars(optimizer).values()]
    code = [bare(loss), type(optimizer), *map(type, modules), *(x for x in held if callable(x))]
    return all(isinstance(x, np.ufunc) or getattr(x, "__module__", "").startswith("nn.") for x in code)


def _spans(model: Module, rows: int, batch_size: int | None) -> list[tuple[int, int]]:
    """Where each batch starts and ends."""
    starts = list(range(0, rows, batch_size or rows))
    if 0 < starts[-1] == rows - 1 and any(isinstance(m, BatchNorm) and m.training for _, m in model.named_modules()):
        starts.pop()  # one row has no variance, so it joins the batch before
    return list(itertools.pairwise([*starts, rows]))


def _recover(rewinder: Rewinder, loss_is_finite: Callable[[], bool]) -> str:
    """Go back until the loss over all the data is finite, and say what to do next."""
    if not rewinder.has_stepped():
        rewinder.undo(0)
        return "That was before any update: check the model and the loss with `with autograd.debug():`."
    steps = 1
    while rewinder.undo(steps) and not (rewinder.weights_are_finite() and loss_is_finite()):
        steps *= 2
    return (
        "The model keeps its last good weights. The usual cause is a learning rate that is too high: "
        f"divide it ({rewinder.optimizer.lr:g}) by 3 to 10, or standardise the inputs."
    )


@contextlib.contextmanager
def _deferred_ctrl_c() -> Iterator[list[int]]:
    """Note a first Ctrl-C in the list that this gives, so that the step can finish. A second one interrupts."""
    import signal

    pressed: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed  # Ctrl-C is someone else's to handle
        return

    def note(number: int, frame: object) -> None:
        if pressed:
            raise KeyboardInterrupt
        pressed.append(number)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def _bar(shown: bool, steps: int, history: History) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each step."""
    if not shown or sys.stderr is None:  # as under pythonw
        yield lambda: None
        return
    from tqdm import tqdm

    class Bar(tqdm):
        def __str__(self) -> str:  # so that the losses are formatted only when the bar is drawn
            self.set_postfix_str(history.latest(), refresh=False)
            return super().__str__()

    with Bar(total=steps, unit="step") as bar:
        yield bar.update
