"""What the engine assumes of CPython's reference counts."""

import types

import numpy as np
import pytest

from autograd.engine.ownership import claim, is_sole_owner, other_holders


@pytest.mark.parametrize("hold", [lambda a: a, lambda a: a[1:], lambda a: a[1:].T[::-1], memoryview, lambda a: a.flat])
def test_any_way_of_reaching_an_array_counts(hold):
    box, holder = {0: np.ones(3)}, types.SimpleNamespace(array=np.ones(3))
    assert is_sole_owner(box, 0) and is_sole_owner(holder, "array", getattr) and other_holders(box, 0) == 0
    handles = hold(box[0]), hold(holder.array)
    assert not is_sole_owner(box, 0) and not is_sole_owner(holder, "array", getattr)
    assert claim(box, 0) is not box[0]
    del handles
    assert claim(box, 0) is box[0]


def test_a_view_or_a_read_only_array_is_never_taken_over():
    box = {0: np.ones(3)[1:], 1: np.ones(3), 2: np.frombuffer(bytearray(8)), 3: np.float64(1)}
    box[1].flags.writeable = False
    assert not any(is_sole_owner(box, key) for key in box)
