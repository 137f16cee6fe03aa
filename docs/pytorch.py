"""Write pytorch.md from the table in autograd/engine/habits.py. Run it after changing that."""

from pathlib import Path

from autograd.engine.habits import HABITS

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Coming from PyTorch

<!-- Written by docs/pytorch.py: edit that, or autograd/engine/habits.py, not this page. -->

The training loop is the same: `zero_grad()`, a loss, `backward()`, `step()`. The ops are NumPy's, so `torch.exp(t)` is
`np.exp(t)`. The rest of `torch` is in `autograd`, and `torch.nn`, its `functional` and `torch.optim` are all in `nn`.

## Differences that get no message of ours

| In PyTorch | Here |
| --- | --- |
| `t.size(0)` | `t.shape[0]`. `t.size` is the number of elements, so Python says that an int is not callable |
| `import torch.nn.functional as F`, and the like | `import nn`. A failed import gets only Python's message |
| `t.grad` is a tensor, cleared by `t.grad.zero_()` | it is an ndarray, as `t.data` is. Clear it with `t.grad = None` |
| `t.transpose(0, 1)` swaps two axes | `t.swapaxes(0, 1)`. `transpose` takes the new order of all the axes |
| `t.repeat(2, 1)` tiles | `np.tile(t, (2, 1))`. `repeat` repeats each element |
| `t.max(1)` gives values and indices | it gives the values, and `t.argmax(1)` the indices |
| `t.std()` and `t.var()` divide by n − 1 | they divide by n, unless you pass `ddof=1` |

The layers' few differences are under [training](training.md).
Each habit below raises an error that gives our spelling. `t` and `u` are Tensors, and `X` and `y` are arrays.
"""


def row(habit):
    theirs = ", ".join(f"`{example}`" for example in habit.theirs.split(" | "))
    first = habit.theirs.partition("(")[0].partition(".")[2]
    remark = "And so on." if "{}" in habit.ours else habit.remark
    return f"| {theirs} | `{habit.ours.replace('{}', first)}` | {remark} |\n"


def page():
    heading = "\n## {}\n\n| Habit | Write | |\n| --- | --- | --- |\n"
    return HEAD + "".join(heading.format(topic) + "".join(map(row, habits)) for topic, habits in HABITS.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
