"""Reading a function's compiled code, to learn what it uses without running it."""

import functools
import itertools
from collections.abc import Iterator
from types import CodeType


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of each function, class and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def words(code: CodeType) -> set[str]:
    """Its globals, attributes and strings."""
    return {x for part in nested(code) for x in (*part.co_names, *part.co_consts) if isinstance(x, str)}


@functools.lru_cache(maxsize=512)
def uses_of_names(code: CodeType) -> set[tuple[str, str]]:
    """Pairs such as ("LOAD_GLOBAL", "rate") and ("IMPORT_NAME", "math"). An `is` counts too."""
    import dis  # here, to keep importing quick

    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    return {(step.opname, step.argval) for step in steps if step.opcode in dis.hasname or step.opname == "IS_OP"}


@functools.lru_cache(maxsize=1024)
def ignored_parameters(code: CodeType) -> frozenset[int]:
    """The numbers of the parameters that a function does nothing with, unless to ask for a shape or a dtype."""
    import dis

    used = set[str]()
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            names = _names(step.argval)
            asks_for_shape = following.opname == "LOAD_ATTR" and following.argval in ("shape", "ndim", "size", "dtype")
            used.update(names[:-1] if asks_for_shape else names)
    parameters = () if "locals" in code.co_names else code.co_varnames[: code.co_argcount]
    return frozenset(number for number, name in enumerate(parameters) if name not in used)


@functools.lru_cache(maxsize=1024)
def only_scales_first_parameter(code: CodeType) -> bool:
    """Whether a function is one expression like `-g * a / b`, which starts with `g` and has it nowhere else."""
    import dis

    steps = [step for step in dis.get_instructions(code) if step.opname not in ("RESUME", "COPY_FREE_VARS")]
    steps.pop()  # the return
    loaded = [name for step in steps if step.opcode in dis.haslocal for name in _names(step.argval)]
    starts_with_g = loaded and steps[0].opcode in dis.haslocal and loaded[0] == code.co_varnames[0]
    if not starts_with_g or loaded[0] in loaded[1:]:
        return False
    # g lies at the bottom of the stack. So a step that leaves only one value there has acted on it.
    depths = itertools.accumulate(dis.stack_effect(step.opcode, step.arg) for step in steps)
    on_g = [step for step, depth in zip(steps, depths, strict=True) if depth <= 1 and step is not steps[0]]
    has_branches = any(step.is_jump_target for step in steps)
    return not has_branches and all(step.opname == "UNARY_NEGATIVE" or step.argrepr in ("*", "/") for step in on_g)


def _names(argument: str | tuple[str, ...]) -> tuple[str, ...]:
    return argument if isinstance(argument, tuple) else (argument,)  # some instructions take two
