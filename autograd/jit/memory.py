"""Decide where each result is stored: over the state it updates, in a reused buffer, or afresh."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.engine.cache import IN_PLACE
from autograd.program.program import Instruction, Program, Var


class Memory:
    """`home[var]` is the state or the buffer that holds `var`. The rest are new on each call."""

    def __init__(self, program: Program, fills: Callable[[Instruction], bool]) -> None:
        """`fills` says whether a back end can have an instruction write into a given array."""
        self.steps = program.instructions
        self.fills = set(filter(fills, self.steps))
        self.maker = {step.out: (i, step) for i, step in enumerate(self.steps)}
        self.home: dict[Var, Var] = {}
        self.buffers: list[Var] = []

        # A loop that fills an array makes a version of it at each turn. Small parts are copied out, as in eager code.
        self.versions = {step.out for step in self.steps if step.like in IN_PLACE and step.op.is_plain}
        self.copies = {
            step for step in self.steps if step.is_view and step.args[0] in self.versions and not step.aliases
        }

        # A view keeps alive what it looks into.
        self.looks_into: dict[Var, set[Var]] = {}
        self.last_use: dict[Var, int] = {}
        for i, step in enumerate(self.steps):
            shared = [x for x in step.reads if _may_look_into(step, x)]
            if shared and step not in self.copies:
                self.looks_into[step.out] = set().union(*map(self.owners, shared))
            self.last_use.update({owner: i for x in step.reads for owner in self.owners(x)})
        for var in (*program.outputs, *program.writes.values()):
            self.last_use.update(dict.fromkeys(self.owners(var), len(self.steps)))

        self.fresh = {var for var in program.outputs if var in self.maker and var not in self.looks_into}
        self._update_in_place(program)
        self._share_buffers()

    def owners(self, var: Var) -> set[Var]:
        """The variables whose memory `var` may be."""
        return self.looks_into.get(var) or {var}

    def takes_over(self, step: Instruction) -> bool:
        """Whether a new version of an array can be made by writing into the old one."""
        if step.out not in self.versions or (old := step.args[0]) not in self.versions:
            return False
        return self.last_use[old] == self.maker[step.out][0] and all(old not in self.owners(x) for x in step.reads[1:])

    def _may_overwrite(self, var: Var, at: int) -> bool:
        """Whether instruction `at` may write over `var`: it is done with, or read element by element."""
        last, step = self.last_use.get(var, -1), self.steps[at]
        in_step = step.op.elementwise and all(x is var or var not in self.owners(x) for x in step.reads)
        return var.layout == step.out.layout and (last < at or (last == at and in_step))

    def _can_fail(self, step: Instruction) -> bool:
        if step.like is np.power:
            return step.out.dtype.kind != "f"  # integers refuse a negative exponent
        return not (step in self.fills or step.is_view or step.is_ufunc or step.like in (np.astype, np.where))

    def _update_in_place(self, program: Program) -> None:
        # State changes only once nothing can fail, so a failed guard or an error leaves it whole.
        safe_from = max((i + 1 for i, step in enumerate(self.steps) if self._can_fail(step)), default=0)
        for target, new in program.writes.items():
            links: list[Var] = [new] if target.source == "state" else []
            while links:  # back along the chain, so that `m *= b; m += g` needs no buffer
                var = links.pop()
                at, step = self.maker.get(var, (-1, None))
                if not step or at < safe_from or var in self.fresh or var in self.home or step not in self.fills:
                    continue
                if self._may_overwrite(target, at):
                    self.home[var] = target
                    if self.last_use.get(target, -1) < at:
                        links = [x for x in step.reads if x in self.maker and self._may_overwrite(x, at)][:1]

    def _share_buffers(self) -> None:
        ending: dict[int, list[Var]] = defaultdict(list)  # the variables in buffers, by last use
        free: dict[Any, list[Var]] = defaultdict(list)  # by layout; the last freed is likeliest in cache
        for at, step in enumerate(self.steps):
            var = step.out
            if step in self.fills and var not in self.home and var not in self.fresh:
                if spent := next((x for x in ending[at] if self._may_overwrite(x, at)), None):
                    ending[at].remove(spent)
                    self.home[var] = self.home[spent]
                elif free[var.layout]:
                    self.home[var] = free[var.layout].pop()
                else:
                    self.home[var] = Var(var.value, "buffer", "buffer#")
                    self.buffers.append(self.home[var])
                ending[self.last_use[var]].append(var)
            for done in ending.pop(at, ()):
                free[done.layout].append(self.home[done])


def _may_look_into(step: Instruction, operand: Var) -> bool:
    if step.is_view:
        return operand is step.args[0]
    return step.aliases
