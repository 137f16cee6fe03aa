"""What the engine may assume about an op. docs/engine.md says when to set each trait."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, TypedDict, Unpack

import numpy as np

from autograd.engine.frames import is_ours, package_of
from autograd.graph import Array

SMALL = 16_384  # elements; a graph simply keeps an array that is no larger
CACHED = 1 << 17  # elements that stay in the processor's cache from one pass to the next


class Traits(TypedDict, total=False):
    name: str | None
    like: object
    elementwise: bool | None
    moves: bool
    selects: bool
    overflows: bool
    vanishes: bool
    along: str
    core: tuple[int, ...]
    joint: bool
    inline: bool
    pure: bool
    ties: Callable[..., Array]
    squared: Callable[..., Array]
    small: int
    hint: str
    cure: str
    letter: str


class HasTraits:
    """The traits of a `Primitive`, with their defaults."""

    rules: Sequence[Any]

    def set_traits(self, forward: Callable[..., object], **traits: Unpack[Traits]) -> None:
        if unknown := traits.keys() - Traits.__optional_keys__:
            raise TypeError(f"An op has no trait {unknown.pop()!r}. They are {', '.join(Traits.__annotations__)}.")
        is_ufunc = isinstance(forward, np.ufunc)
        home = package_of(forward)

        # For people. No logic may depend on these.
        self.name = traits.get("name") or getattr(forward, "__name__", "op").strip("_<>")
        self.hint = traits.get("hint", "")  # the usual fix when `forward` refuses its arguments
        self.cure = traits.get("cure", "")  # the usual fix when it makes a NaN or an inf
        self.letter = traits.get("letter", "t")  # what pictures call a result that has no name

        self.like = traits.get("like", forward)  # the NumPy function that it computes, if there is one
        self.is_ufunc = isinstance(forward, np.ufunc) and forward.signature is None
        self.elementwise = self.is_ufunc if traits.get("elementwise") is None else bool(traits["elementwise"])
        self.selects = traits.get("selects", False)  # it may leave some elements of an argument out
        self.moves = self.selects or traits.get("moves", False)  # its rules only copy, add up or share out g
        self.overflows = traits.get("overflows", False)  # an infinite output stands for a large finite one
        self.vanishes = traits.get("vanishes", False)  # where its output is 0, so are all its slopes
        self.may_leave_out = self.selects or self.overflows or self.vanishes
        # For vmap: the option that names the only axes that it mixes, or how many last axes of each argument it mixes.
        self.along, self.core = traits.get("along", ""), traits.get("core")
        # A user's rules may count on the shapes that the op was called with, and need not be linear in g.
        self.is_plain = all(is_ours(package_of(rule)) for rule in self.rules if rule)
        self.joint = traits.get("joint", False)  # one rule returns the gradients of all the arguments
        self.inline = traits.get("inline", False)  # `forward` also runs on Tensors, so jit can look inside
        # The same arguments always give the same result, so a graph may drop that and compute it again.
        self.pure = traits.get("pure", is_ufunc or self.inline or "like" in traits or home in ("numpy", "autograd"))
        self.ties = traits.get("ties")  # ties(out, *args, **kwargs) is true wherever it is exactly at a kink
        self.squared = traits.get("squared")  # for a length: its square, written without the kink
        self.small = traits.get("small", SMALL)
        self.known_unread: tuple[object, dict[tuple, frozenset[int]]] = None, {}  # `cache.unread` fills it in

    def but(self, **changes: object) -> Self:
        """The same op, with some attributes changed."""
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"
