"""`Block`: a callable that each node remembers, so that a picture can draw its ops in one box."""

from collections.abc import Iterable, Mapping
from typing import Any, Optional, ParamSpec, Protocol, TypeVar
from weakref import ref

from autograd.graph import layers

Scope = Optional[tuple["ref[Block]", "Scope"]]  # noqa: UP045  (the innermost running Block, and the scope around it)
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class _HasForward(Protocol[P, R]):
    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Block:
    """A callable whose ops are drawn in one box. Subclasses define `forward`."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def named_members(self) -> Iterable[tuple[str, object]]:
        """The Blocks and Tensors inside it, under the names that pictures should give them."""
        return ()

    def rules_in_words(self) -> Mapping[str, str] | None:
        """If pictures should draw it as one card: a short rule for its input `x`, and for each parameter by name."""
        return None

    def __call__(self: _HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        outer = layers.running
        try:
            layers.running = ref(self), outer  # type: ignore[arg-type]
            return self.forward(*args, **kwargs)
        finally:
            layers.running = outer


def running(inner: Scope) -> list[Block]:
    """The Blocks of a scope that still exist, outermost first."""
    blocks = []
    while inner:
        block, inner = inner
        blocks.append(block())
    return [block for block in reversed(blocks) if block is not None]
