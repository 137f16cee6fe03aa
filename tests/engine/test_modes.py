"""A mode belongs to the code that set it."""

import asyncio
import contextlib

import pytest
from helpers import interrupted_everywhere, leaf

from autograd import debug, no_grad
from autograd.engine.modes import current
from autograd.tensor import ORDINARY, interpreter


def is_pausing():
    return not (leaf(1.0) * 2).requires_grad


def is_debugging():
    return current(interpreter) is not ORDINARY


MODES = pytest.mark.parametrize(("mode", "is_on"), [(no_grad, is_pausing), (debug, is_debugging)])


@MODES
def test_a_suspended_generator_keeps_its_mode_to_itself(mode, is_on):
    def readings():
        with mode():
            for _ in range(3):
                yield is_on()

    first, second = readings(), readings()
    assert [(a, b, is_on()) for a, b in zip(first, second, strict=False)] == [(True, True, False)] * 3
    assert list(second) == [] and not is_on()


@MODES
def test_a_context_manager_hands_its_mode_on(mode, is_on):
    @contextlib.contextmanager
    def mine():
        with mode():
            yield

    with mine():
        assert is_on()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mode())
        assert is_on()
    assert not is_on()


@MODES
def test_a_mode_reaches_what_is_awaited_but_no_other_task(mode, is_on):
    async def reading():
        await asyncio.sleep(0)
        return is_on()

    async def inside():
        with mode():
            return await reading(), await asyncio.create_task(reading())

    async def both():
        return await asyncio.gather(inside(), reading())

    assert asyncio.run(both()) == [(True, False), False]


def test_a_coroutine_may_be_decorated():
    @no_grad
    async def reading():
        await asyncio.sleep(0)
        return is_pausing()

    assert asyncio.run(reading())


def test_ctrl_c_never_leaves_no_grad_on():
    def work():
        with no_grad():
            leaf(1.0)

    assert [is_pausing() for _ in interrupted_everywhere(work)].count(False) > 20
    assert not any(is_pausing() for _ in interrupted_everywhere(work))


def test_generators_may_share_a_block_or_enter_it_through_a_stack():
    block = no_grad()

    def paused():
        with contextlib.ExitStack() as stack:
            stack.enter_context(block)
            yield is_pausing()
            yield is_pausing()

    first, second = paused(), paused()
    assert [next(first), next(second), is_pausing()] == [True, True, False]
    assert [*first, *second, is_pausing()] == [True, True, False]
