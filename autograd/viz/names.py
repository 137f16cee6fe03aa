"""What to call things: the user's variables, the paths of modules, and short names for the rest."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from autograd.engine import frames
from autograd.engine.blocks import Block, Scope, running
from autograd.graph import Array, Node
from autograd.tensor import Tensor
from autograd.transforms.checkpoint import Checkpoint

LARGEST_CONTAINER = 1000


@dataclass(frozen=True, eq=False)
class Box:
    """One call of a module."""

    key: str
    path: str
    kind: str
    block: int  # its id
    in_words: Mapping[str, str] | None  # a layer's rules

    @property
    def title(self) -> str:
        return f"{self.path}: {self.kind}" if self.path else self.kind


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def gradient_of(name: str) -> str:
    return f"d{name}" if name.partition("[")[0].isidentifier() else f"d({name})"


def variables() -> list[tuple[str, object]]:
    """The Tensors, arrays and modules that the user's code can see. The best names come first."""
    found = [(name, x) for name, x in frames.visible_variables() if name.isidentifier() and name[0] != "_"]
    inner = [member for name, x in found for member in _members(name, x)]
    return [(name, x) for name, x in found + inner if isinstance(x, Tensor | Block) or type(x) is np.ndarray]


def _members(name: str, x: object) -> Iterator[tuple[str, object]]:
    if isinstance(x, list | tuple | dict) and len(x) > LARGEST_CONTAINER:
        return
    if isinstance(x, list | tuple):
        yield from ((f"{name}[{i}]", item) for i, item in enumerate(x))
    elif isinstance(x, dict):
        yield from ((key, item) for key, item in x.items() if isinstance(key, str) and key)
    elif not isinstance(x, type | ModuleType) and type(x).__dictoffset__:
        yield from ((f"{name}.{key}", item) for key, item in vars(x).items())


def content(array: Array) -> tuple:
    """Graphs keep copies of plain arrays, so those are recognised by their numbers."""
    return array.shape, hash(array.astype(np.result_type(array, float)).tobytes())


class Namer:
    """Finds names, and gives each out once."""

    def __init__(self, visible: list[tuple[str, object]], nodes: Iterable[Node]) -> None:
        self.of_node: dict[Node, str] = {}
        self.of_object: dict[int, str] = {}
        self.owned: set[Node] = set()  # the parameters of modules
        self._arrays: dict[tuple, list[tuple[str, object]]] = {}
        self._contents: dict[tuple, str] = {}
        self._boxes: dict[int, tuple[Box, ...]] = {id(None): ()}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        blocks = {id(x): name for name, x in reversed(visible) if isinstance(x, Block)}
        outermost = {id(block): block for node in nodes for block in _models(node.scope)[:1]}
        for key, block in outermost.items():
            self._learn_module(block, blocks.get(key, type(block).__name__.lower()), len(outermost) > 1)
        for name, x in visible:
            if isinstance(x, Block) and id(x) not in self.of_object:  # it left no box, but may own parameters
                self._learn_module(x, name, one_of_many=True)
        for name, x in visible:
            with contextlib.suppress(ValueError):  # a stale view refuses to be read
                self._learn(name, x)

    def _learn_module(self, block: Block, name: str, one_of_many: bool) -> None:
        self.of_object.setdefault(id(block), name)
        for path, x in block.named_members():
            self._learn(f"{name}.{path}" if one_of_many or path[:1].isdigit() else path, x)
            if isinstance(x, Tensor) and x.node:
                self.owned.add(x.node)

    def _learn(self, name: str, x: object) -> None:
        if isinstance(x, Tensor) and x.node:
            self.of_node.setdefault(x.node, name)
            return
        if isinstance(x, Tensor):
            name, x = x.name or name, x.storage.read(keep=False)
        self.of_object.setdefault(id(x), name)
        if isinstance(x, np.ndarray) and x.dtype.kind in "fciub":
            self._arrays.setdefault(x.shape, []).append((name, x))

    def of_array(self, array: np.ndarray) -> str | None:
        for name, x in self._arrays.pop(array.shape, ()):
            self._contents.setdefault(content(x), name)
        return self.of_object.get(id(array)) or self._contents.get(content(array))

    def boxes(self, scope: Scope) -> tuple[Box, ...]:
        """The calls of modules that were running, outermost first."""
        if scope and id(scope) not in self._boxes:
            block, boxes = scope[0](), self.boxes(scope[1])
            if block is not None:
                path, kind = printable(self.of_object.get(id(block), "")), printable(type(block).__name__)
                boxes += (Box(f"module{len(self._boxes)}", path, kind, id(block), block.rules_in_words()),)
            self._boxes[id(scope)] = boxes
        return self._boxes[id(scope)]

    def claim(self, name: str) -> str:
        """`name`, with a number if it is taken."""
        name = printable(name)
        if name in self._taken:
            self._counts.setdefault(f"{name}_", 1)
            return self.invent(f"{name}_")
        self._taken.add(name)
        return name

    def invent(self, stem: str) -> str:
        while True:
            self._counts[stem] += 1
            if (name := f"{stem}{self._counts[stem]}") not in self._taken:
                return self.claim(name)


def _models(scope: Scope) -> list[Block]:
    return [block for block in running(scope) if not isinstance(block, Checkpoint)]
