"""What PyTorch users type out of habit, and how it is written here.

The one table below gives both the error messages and docs/pytorch.md. It is only text: nothing here runs nn's code.
"""

from collections.abc import Iterable
from types import ModuleType
from typing import NamedTuple, NoReturn


class Habit(NamedTuple):
    theirs: str  # one or more examples, with " | " between them
    ours: str
    remark: str = ""


_CPU = "Everything runs on the CPU."
_LOSS = "Losses are functions of (prediction, target), such as nn.mse_loss."

# `t` and `u` are Tensors, and `model` is a Module.
HABITS = {
    "Tensors": [
        Habit("autograd.tensor([1.0, 2.0]) | autograd.FloatTensor([1.0, 2.0])", "autograd.Tensor([1.0, 2.0])"),
        Habit("autograd.from_numpy(X) | autograd.as_tensor(X)", "autograd.Tensor(X)", "Plain arrays work as they are."),
        Habit("autograd.zeros(2, 3) | autograd.ones(2, 3)", "autograd.Tensor(np.zeros((2, 3)))", "Or np.ones."),
        Habit("autograd.randn(2, 3) | autograd.rand(2, 3)", "autograd.Tensor(np.random.randn(2, 3))", "Or rand."),
        Habit("autograd.manual_seed(0)", "np.random.seed(0)", "Or give each layer an rng."),
        Habit("autograd.cat([t, u])", "np.concatenate([t, u])"),
        Habit(
            "t.sum(dim=1, keepdim=True) | nn.softmax(t, dim=1)", "t.sum(axis=1, keepdims=True)", "Any dim= is axis=."
        ),
        Habit("t.flatten(1) | t.flatten(start_dim=1)", "t.reshape(len(t), -1)"),
        Habit("t.view(-1, 2)", "t.reshape(-1, 2)"),
        Habit("t.unsqueeze(1)", "np.expand_dims(t, 1)", "Or index with None."),
        Habit("t.permute(1, 0) | t.t()", "t.transpose(1, 0)"),
        Habit("t.expand(4, 2, 3) | t.expand_as(u)", "np.broadcast_to(t, (4, 2, 3))"),
        Habit("t.chunk(3, 1) | t.split(1, 1)", "np.split(t, 3, axis=1)", "The 3 counts the parts."),
        Habit("t.gather(1, index)", "np.take_along_axis(t, index, axis=1)"),
        Habit("t.masked_fill(t > 0, -1e9)", "np.where(t > 0, -1e9, t)"),
        Habit("t.clamp(0, 1)", "t.clip(0, 1)"),
        Habit("t.clone() | t.contiguous()", "t.copy()"),
        Habit("t.dim()", "t.ndim"),
        Habit("t.numel()", "t.size"),
        Habit("t.float() | t.double() | t.long()", "t.astype(np.float32)", "Or np.float64, or int."),
        Habit("t.cuda() | t.cpu() | t.to('cpu')", "t", f"{_CPU} For another dtype, use astype."),
        Habit("t.mm(u.T) | t.matmul(u.T) | t.bmm(u.T)", "t @ u.T"),
        Habit("t.pow(2) | t.square()", "t ** 2"),
        Habit("t.norm()", "np.linalg.norm(t)"),
        Habit("t.exp() | t.log() | t.tanh() | t.sqrt() | t.abs() | t.sin() | t.cos()", "np.{}(t)"),
        Habit("t.relu() | t.sigmoid() | t.softmax(-1) | t.log_softmax(-1)", "nn.{}(t)"),
        Habit("t.add_(1) | t.sub_(1) | t.mul_(2)", "t += 1", "Or -=, or *=. On a weight, do it under no_grad."),
        Habit("t.zero_() | t.fill_(0) | t.copy_(u)", "t[...] = 0", "On a weight, do it under no_grad."),
    ],
    "Gradients": [
        Habit("t.requires_grad_()", "t.requires_grad = True"),
        Habit("t.retain_grad()", "loss.backward(); t.grad", "Every Tensor that you hold gets its gradient."),
        Habit("t.grad_fn", "autograd.explain(loss)", "It draws the graph, and autograd.Graph lists it."),
        Habit(
            "autograd.grad(loss, t) | autograd.grad(loss, t, create_graph=True)",
            "loss.backward(); t.grad",
            "Here grad takes a function, as in grad(f)(x), and grad(grad(f)) is the second derivative.",
        ),
        Habit("autograd.Function", "autograd.primitive(np.sin, lambda g, out, x: g * np.cos(x))"),
        Habit("autograd.Variable(X)", "autograd.Tensor(X, requires_grad=True)"),
        Habit("autograd.inference_mode()", "autograd.no_grad()"),
        Habit("autograd.detect_anomaly() | autograd.set_detect_anomaly(True)", "autograd.debug()", "Use it in a with."),
    ],
    "Models": [
        Habit("nn.ModuleList() | nn.ParameterList()", "[nn.Linear(3, 3), nn.Linear(3, 3)]", "A plain list is found."),
        Habit("nn.ModuleDict() | nn.ParameterDict()", "{'head': nn.Linear(3, 3)}", "A plain dict is found."),
        Habit("nn.BatchNorm1d(3) | nn.BatchNorm2d(3) | nn.BatchNorm3d(3)", "nn.BatchNorm(3)"),
        Habit("nn.AdaptiveAvgPool2d(1)", "images.mean(axis=(2, 3), keepdims=True)"),
        Habit("nn.ReLU(inplace=True)", "nn.ReLU()"),
        Habit("nn.Identity()", "nn.Sequential()"),
        Habit("nn.LogSoftmax(-1)", "nn.log_softmax", "Sequential takes plain functions."),
        Habit("nn.functional | nn.F", "nn.relu(t)", "The functions are in nn itself."),
        Habit("nn.tanh(t)", "np.tanh(t)"),
        Habit("nn.one_hot(y, 3)", "np.eye(3)[y]"),
        Habit("nn.init", "model[0].weight.data = np.zeros((3, 3))", "Or choose a layer's init, 'xavier' or 'he'."),
        Habit("model.to('cpu') | model.cuda() | model.cpu()", "model", _CPU),
        Habit("model.float() | model.double()", "nn.Linear(3, 3, dtype=np.float32)", "A layer's dtype is fixed."),
        Habit("model.register_buffer('mean', t)", "model.mean = autograd.Tensor(np.zeros(3))"),
        Habit("model.add_module('head', nn.ReLU())", "model.head = nn.ReLU()"),
        Habit("model.modules() | model.children() | model.apply(print)", "model.named_modules()", "Loop over it."),
        Habit("model.requires_grad_(False)", "for p in model.parameters(): p.requires_grad = False"),
    ],
    "Training": [
        Habit("nn.CrossEntropyLoss()", "nn.cross_entropy(t, y)", _LOSS),
        Habit("nn.NLLLoss() | nn.nll_loss(t, y)", "nn.cross_entropy(t, y)", "It takes log-probabilities too."),
        Habit("nn.MSELoss()", "nn.mse_loss(t, u)", _LOSS),
        Habit("nn.BCELoss()", "nn.binary_cross_entropy(nn.sigmoid(t), u)", _LOSS),
        Habit("nn.BCEWithLogitsLoss()", "nn.binary_cross_entropy_with_logits(t, u)", _LOSS),
        Habit("nn.L1Loss() | nn.l1_loss(t, u)", "np.abs(t - u).mean()"),
        Habit("nn.optim | autograd.optim", "nn.Adam(model.parameters())", "The optimisers are in nn itself."),
        Habit("optimizer.param_groups | nn.lr_scheduler", "optimizer.lr = 0.01", "In fit, set it in a callback."),
        Habit("nn.utils | nn.clip_grad_norm_(model.parameters(), 1)", "nn.clip_grad_norm(model.parameters(), 1)"),
        Habit(
            "nn.DataLoader",
            "nn.fit(model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=1, batch_size=32)",
        ),
        Habit("autograd.save(model, 'm.pt') | autograd.load('m.pt')", "nn.{}('m.safetensors', model)"),
    ],
}

# "t.unsqueeze" -> its habit, under the start of each example
_BY_NAME = {
    example.partition("(")[0]: habit
    for habits in HABITS.values()
    for habit in habits
    for example in habit.theirs.split(" | ")
}
_OPTIONS = {"dim": "t.sum", "keepdim": "t.sum", "start_dim": "t.flatten", "inplace": "nn.ReLU"}


def advice(name: str) -> str:
    """What to write in place of a name such as "t.unsqueeze", or "" if that is no known habit."""
    if not (habit := _BY_NAME.get(name)):
        return ""
    ours = habit.ours.replace("{}", name.partition(".")[2])
    return f"In glassgrad, write `{ours}`. {habit.remark}".rstrip()


def unknown_options(function: str, options: Iterable[str]) -> TypeError:
    """The error for keywords that a function does not take."""
    first = min(options, key=lambda option: option not in _OPTIONS)  # a habit, if there is one
    return TypeError(f"{function} has no option {first}=. {advice(_OPTIONS.get(first, ''))}".rstrip())


class Missing:
    """An attribute that other libraries have. Unlike `__getattr__`, this slows no other attribute."""

    def __init__(self, name: str, fix: str) -> None:
        self.name, self.fix = name, fix

    def __get__(self, instance: object, kind: type) -> NoReturn:
        raise AttributeError(f"{kind.__name__} has no {self.name!r}. {self.fix}")


def answer_on(kind: type, variable: str) -> None:
    """Have a class answer the habits that the table writes as `variable.name`, unless it has that name itself."""
    for key in _BY_NAME:
        owner, _, name = key.partition(".")
        if owner == variable and not hasattr(kind, name):
            setattr(kind, name, Missing(name, advice(key)))


class NotAFunction(ModuleType):
    """The class of the module `autograd.tensor`, so that calling it can say more than "not callable"."""

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self.__name__} is a module. {advice(self.__name__)}")
