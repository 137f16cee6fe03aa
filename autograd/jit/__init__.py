"""Compile a function to straight-line code, from the same rules that eager mode runs.

    trace      run it once and note each op          (program.py says what is noted)
    simplify   share repeated work, drop idle work
    emit       write NumPy source, or Numba loops    (memory.py says where results go)

`watch` and `entry` make sure that a program runs only where it equals the function.
"""

from autograd.jit.compiled import jit
from autograd.jit.program import JitError

__all__ = ["JitError", "jit"]
