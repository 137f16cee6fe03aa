"""`save` and `load`: a model and its optimiser in one safetensors file. docs/training.md gives the format."""

import copy
import os
import warnings

import numpy as np

from nn.layers.basic import ACTIVATIONS
from nn.layers.module import Module, checked_state, finishing, is_setting, plainly_held
from nn.training.optim import Optimizer

FORMAT, VERSIONS = "glassgrad", ("1", "2")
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
    if paired := [key for key, x in arrays.items() if x.dtype.kind == "c"]:  # safetensors has no complex128
        arrays |= {key: np.stack([arrays[key].real, arrays[key].imag], -1) for key in paired}
        description["complex"] = paired
    metadata = {key: json.dumps(value, default=lambda x: x.tolist()) for key, value in description.items()}
    metadata |= {"format": FORMAT, "format_version": VERSIONS[-1]}
    _replace(
        os.path.expanduser(path), safetensors.numpy.save(arrays, metadata | {"checksum": _checksum(arrays, metadata)})
    )


def _checksum(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> str:
    import hashlib
    import json

    outline = {key: [array.dtype.name, array.shape] for key, array in arrays.items()}
    others = {key: text for key, text in metadata.items() if key != "checksum"}
    digest = hashlib.sha256(json.dumps([others, outline], sort_keys=True).encode())
    for key in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[key], arrays[key].dtype.newbyteorder("<")).data)
    return digest.hexdigest()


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
        arrays, metadata, described = _read(os.path.expanduser(path))
        is_intact = metadata.get("checksum", "") == _checksum(arrays, metadata)
        if metadata["format_version"] == "1" and "checksum" not in metadata:
            is_intact = True
            _add_what_version_1_left_out(arrays, described, model, optimizer)
        for key in described["complex"] if is_intact else ():
            arrays[key] = arrays[key].view(np.result_type(arrays[key], 1j))[..., 0]
        state = {key: x for key, x in arrays.items() if not key.startswith(OPTIMIZER)}
        optimizer_state = {key.removeprefix(OPTIMIZER): x for key, x in arrays.items() if key.startswith(OPTIMIZER)}
        tensors, generators, states = model.state_tensors(), dict(model.named_generators()), described["random"]
        weights = checked_state(tensors, state)
        _check_generators(generators, states, exactly=optimizer is not None)
        if optimizer is not None:
            for key, array in weights.items():
                if array.dtype != tensors[key].dtype:
                    raise ValueError(f"{key} holds {array.dtype}, not {tensors[key].dtype}. Resume in the same dtype.")
            settings = _checked_settings(described["optimizer"], _describe(optimizer, model))
            checked_state(optimizer.state_tensors(), optimizer_state)
        if not is_intact:
            raise ValueError("Its checksum does not match, so it is damaged or has been edited. Use another copy.")
    except ValueError as error:
        raise ValueError(f"Can't load {os.fspath(path)}. {error}") from None
    for name, ours in _activations(model).items():
        if (saved := described["activations"].get(name, ours)) != ours:
            message = f"Layer {name} is {ours}, but these weights were saved with {saved}. Build it as before."
            warnings.warn(message, stacklevel=2)
            break

    def assign() -> None:
        model.load_state_dict(state)
        for name in generators.keys() & states.keys():
            generators[name].bit_generator.state = states[name]
        if optimizer is not None:
            optimizer.load_state_dict(optimizer_state)
            vars(optimizer).update(settings)

    finishing(assign)


def _add_what_version_1_left_out(arrays: dict, described: dict, model: Module, optimizer: Optimizer | None) -> None:
    """It missed layers that are wrapped, as by checkpoint(...). They come last, and stay as they are."""
    known = plainly_held(model)
    if missed := [path for path in model.state_tensors() if path not in known and path not in arrays]:
        warnings.warn(
            f"This file is from before {missed[0]} and others like it were saved. They are unchanged.", stacklevel=3
        )
        arrays |= {path: x for path, x in model.state_dict().items() if path in missed}
    for path, rng in model.named_generators():
        if path not in known:
            described["random"].setdefault(path, rng.bit_generator.state)
    if missed and optimizer is not None and (saved := described["optimizer"]):
        ours, count = _describe(optimizer, model)["parameters"], len(saved["parameters"])
        if [path if path in known else None for path in ours] == saved["parameters"] + [None] * (len(ours) - count):
            saved["parameters"] = ours
            for key, x in optimizer.state_dict().items():
                old = arrays.setdefault(OPTIMIZER + key, x)
                if old.shape == (count,) and x.shape == (len(ours),):  # Adam's count for each parameter
                    arrays[OPTIMIZER + key] = np.concatenate([old, x[count:]])


def _check_arguments(name: str, path: Path, model: Module, optimizer: Optimizer | None) -> None:
    if not (
        isinstance(path, (str, os.PathLike)) and isinstance(model, Module) and isinstance(optimizer, Optimizer | None)
    ):
        kinds = ", ".join(type(x).__name__ for x in (path, model, optimizer))
        raise TypeError(f"Call nn.{name}(path, model, optimizer=None), not nn.{name}({kinds}).")
    if os.path.isdir(os.path.expanduser(path)):
        raise IsADirectoryError(f"{os.fspath(path)} is a folder. Name a file, such as model.safetensors.")


def _read(path: str) -> tuple[dict[str, np.ndarray], dict[str, str], dict]:
    """The arrays, the metadata as it is stored, and what that describes."""
    import json

    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118, since it is no dict
        defaults = {"random": "{}", "activations": "{}", "optimizer": "null", "complex": "[]"}
        return arrays, metadata, {key: json.loads(metadata.get(key, text)) for key, text in defaults.items()}
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"It is truncated, damaged or not a safetensors file ({error}). Use another copy.") from None


def _check_version(metadata: dict[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError(
            "nn.save did not write it. For bare weights, use model.load_state_dict(safetensors.numpy.load_file(path))."
        )
    if (version := metadata.get("format_version")) not in VERSIONS:
        raise ValueError(
            f"It has format version {version}, and this release reads versions up to {VERSIONS[-1]}. Upgrade {FORMAT}."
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
