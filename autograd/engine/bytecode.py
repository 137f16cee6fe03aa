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


def reads_parameter(code: CodeType, number: int) -> bool:
    """Whether a function does anything with a parameter but ask for its shape or dtype."""
    import dis

    if number >= code.co_argcount or "locals" in code.co_names:  # it may be among the *args
        return True
    name = code.co_varnames[number]
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        is_variable = step.opcode in dis.haslocal or step.opcode in dis.hasfree
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # some instructions take two
        asks_for_shape = following.opname == "LOAD_ATTR" and following.argval in ("shape", "ndim", "size", "dtype")
        if is_variable and (name in names[:-1] or (name == names[-1] and not asks_for_shape)):
            return True
    return False
