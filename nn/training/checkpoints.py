"""`save` and `load`: a model and its optimiser in one safetensors file. docs/training.md gives the format."""

import copy
import os
import warnings

import numpy as np

from nn.layers.basic import ACTIVATIONS
from nn.layers.module import Module, checked_state, is_setting
from nn.training.optim import Optimizer

FORMAT, VERSION = "glassgrad", "1"
OPTIMIZER = "optimizer/"  # the start of the optimiser's keys

Path = str | os.PathLike[str]


def save(path: Path, model: Module, optimizer: Optimizer | None = None) -> None:
    """Write all that a run needs to carry on exactly. The file at `path` is replaced whole or not at all."""
    import json

    import safetensors.numpy

    _check_arguments("save", path, model, optimizer)
    arrays = model.state_dict()
    description: dict = {"random": {name: rng.bit_generator.state for name, rng in model.named_generators()}}
    description["activations"] = _activations(model)
    if optimizer is not None:
        arrays |= {OPTIMIZER + key: array for key, array in optimizer.state_dict().items()}
        description["optimizer"] = _describe(optimizer, model)
    metadata = {key: json.dumps(value, default=lambda x: x.tolist()) for key, value in description.items()}
    # safetensors writes an array's memory as it lies, so a transposed one must be put in order first.
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    _replace(path, safetensors.numpy.save(arrays, {"format": FORMAT, "format_version": VERSION, **metadata}))


def _replace(path: Path, contents: bytes) -> None:
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)


def load(path: Path, model: Module, optimizer: Optimizer | None = None) -> None:
    """Restore what `save` wrote into a model and an optimiser built as before. If it doesn't fit, nothing changes."""
    _check_arguments("load", path, model, optimizer)
    try:
        arrays, states, described, activations = _read(path)
        tensors, generators = model.state_tensors(), dict(model.named_generators())
        weights = checked_state(tensors, {k: x for k, x in arrays.items() if not k.startswith(OPTIMIZER)})
        _check_generators(generators, states, exactly=optimizer is not None)
        for name, ours in _activations(model).items():
            if (saved := activations.get(name, ours)) != ours:
                message = f"Layer {name} is {ours}, but these weights were saved with {saved}. Build it as before."
                warnings.warn(message, stacklevel=2)
                break
        if optimizer is not None:
            for key, array in weights.items():
                if array.dtype != tensors[key].dtype:
                    raise ValueError(f"{key} holds {array.dtype}, not {tensors[key].dtype}. Resume in the same dtype.")
            settings = _checked_settings(described, _describe(optimizer, model))
            # The last step that can fail, and the first that changes anything.
            optimizer.load_state_dict({k[len(OPTIMIZER) :]: x for k, x in arrays.items() if k.startswith(OPTIMIZER)})
            vars(optimizer).update(settings)
    except ValueError as error:
        raise ValueError(f"Can't load {os.fspath(path)}. {error}") from None
    model.load_state_dict(weights)
    for name in generators.keys() & states.keys():
        generators[name].bit_generator.state = states[name]


def _check_arguments(name: str, path: Path, model: Module, optimizer: Optimizer | None) -> None:
    if not (
        isinstance(path, (str, os.PathLike)) and isinstance(model, Module) and isinstance(optimizer, Optimizer | None)
    ):
        kinds = ", ".join(type(x).__name__ for x in (path, model, optimizer))
        raise TypeError(f"Call nn.{name}(path, model, optimizer=None), not nn.{name}({kinds}).")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{os.fspath(path)} is a folder. Name a file, such as model.safetensors.")


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict, dict | None, dict]:
    """The arrays, the generators' states, the optimiser's description and the activations."""
    import json

    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118, since it is no dict
        random, activations = (json.loads(metadata.get(key, "{}")) for key in ("random", "activations"))
        return arrays, random, json.loads(metadata.get("optimizer", "null")), activations
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"It is truncated, damaged or not a safetensors file ({error}). Use another copy.") from None


def _check_version(metadata: dict[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError(
            "nn.save did not write it. For bare weights, use model.load_state_dict(safetensors.numpy.load_file(path))."
        )
    if (version := metadata.get("format_version")) != VERSION:
        raise ValueError(
            f"It has format version {version}, and this release reads version {VERSION}. Upgrade {FORMAT}."
        )


def _activations(model: Module) -> dict[str, str]:
    """They have no weights, so no shape would show that one has changed."""
    names = {kind: name for name, (kind, _) in ACTIVATIONS.items()}
    return {path: names[type(module)] for path, module in model.named_modules() if type(module) in names}


def _describe(optimizer: Optimizer, model: Module) -> dict:
    names = {id(p): name for name, p in model.named_parameters()}
    return {
        "kind": type(optimizer).__name__,
        "parameters": [names.get(id(p)) for p in optimizer.params],
        "settings": {name: value for name, value in vars(optimizer).items() if is_setting(value)},
    }


def _checked_settings(saved: dict | None, ours: dict) -> dict:
    if saved is None:
        raise ValueError("It holds no optimiser. Load the model alone, or save with nn.save(path, model, optimizer).")
    for key in ("kind", "parameters"):
        if saved.get(key) != ours[key]:
            raise ValueError(
                f"The saved optimiser has {key} {saved.get(key)}, but this one has {ours[key]}. "
                "Build it as before, from this model's parameters, or load the model alone."
            )
    return {name: tuple(x) if isinstance(x, list) else x for name, x in saved.get("settings", {}).items()}


def _check_generators(generators: dict, states: dict, exactly: bool) -> None:
    if exactly and generators.keys() != states.keys():
        raise ValueError(
            f"It has the random generators {list(states)}, but the model has {list(generators)}. "
            "To resume, give the layers their generators as before: shared, or one each."
        )
    for name in generators.keys() & states.keys():
        try:
            copy.deepcopy(generators[name].bit_generator).state = states[name]
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise ValueError(f"The state of {name} does not fit ({error}). Use the same kind of generator.") from None
