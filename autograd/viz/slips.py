"""What a wrong gradient looks like. Each guess is tested on the numbers before it is offered."""

import ast
import copy
import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from autograd.graph import Array
from autograd.viz.formulas import Formula, Term, agree
from autograd.viz.numerals import axes_in_words, place_of_largest
from autograd.viz.values import Step

MOST_GUESSES = 2
IN_WORDS = {Fraction(1, 2): "half", Fraction(2): "twice", Fraction(1, 3): "a third of", Fraction(1, 4): "a quarter of"}
NameOf = Callable[[Term], str]


def slips(
    answer: Array, truth: np.ndarray, sent: dict[Step, Array], rule: Formula | None, name_of: NameOf
) -> list[str]:
    if answer is None:
        return ["it is not an array of numbers"]
    if answer.shape != truth.shape:
        guess = next(_of_shape(answer, truth), "")
        return [f"its shape is {answer.shape}, and should be {truth.shape}{': ' * bool(guess)}{guess}"]
    found = [*_of_contributions(answer, truth, sent, name_of), *_of_numbers(answer, truth)][:MOST_GUESSES]
    return found or [next(_of_the_rule(answer, rule, name_of), "") or _first_difference(answer, truth)]


def _of_shape(answer: np.ndarray, truth: np.ndarray) -> Iterator[str]:
    if agree(answer.T, truth) or (answer.ndim > 2 and agree(answer.mT, truth)):
        yield "it is the transpose"
    if answer.size == truth.size and agree(answer.reshape(truth.shape), truth):
        yield "the numbers are right" + (", but a sum needs keepdims=True" if answer.ndim < truth.ndim else "")
    for count in range(1, answer.ndim + 1) if answer.size > truth.size else ():
        for axes in itertools.combinations(range(answer.ndim), count):
            if (summed := answer.sum(axes)).size == truth.size and agree(summed.reshape(truth.shape), truth):
                them = "it" if count == 1 else "them"
                yield f"a sum over {axes_in_words(axes)} is missing. The value was broadcast along {them}"
    if answer.shape == truth.shape[::-1]:
        yield "it has the shape of the transpose"
    if answer.size != truth.size and np.isclose(answer.sum(), truth.sum(), 1e-6, 0):
        yield "it seems to be summed over the wrong axis"


def _of_contributions(answer: np.ndarray, truth: np.ndarray, sent: dict[Step, Array], name_of: NameOf) -> Iterator[str]:
    if len(sent) < 2:
        return
    target = next(iter(sent)).target
    used = f"{name_of(Term(target))} is used {len(sent)} times"

    def by_way_of(step: Step) -> str:
        made = step.source.definition if step.source.is_invented else name_of(Term(step.source))
        return f"the contribution by way of {made.partition(' = ')[2] or made}"

    if missing := next((x for x in sent if agree(answer, np.asarray(truth - sent[x]), target.noise)), None):
        yield f"{by_way_of(missing)} is missing: {used}, so its gradients add up (+=)"
    elif only := next((x for x in sent if agree(answer, np.asarray(sent[x]))), None):
        yield f"it is only {by_way_of(only)}, and the others are missing: {used}, so its gradients add up (+=)"


def _of_numbers(answer: np.ndarray, truth: np.ndarray) -> Iterator[str]:
    if not answer.any():
        yield "it is all 0"
    elif agree(answer, -truth):
        yield "the sign is wrong"
    elif truth.ndim > 1 and agree(answer.mT, truth):
        yield "it is the transpose"
    elif truth.any():
        yield from _of_a_factor(answer, truth)


def _of_a_factor(answer: np.ndarray, truth: np.ndarray) -> Iterator[str]:
    place = place_of_largest(abs(truth))
    ratio = (answer[place] / truth[place]).real
    if not (ratio and np.isfinite(ratio) and agree(answer, np.asarray(truth * ratio))):
        return
    size, counts = abs(float(ratio)), {*truth.shape, truth.size} - {1, 2}
    exact = Fraction(size).limit_denominator(12) if size >= 1 else 1 / Fraction(1 / size).limit_denominator(12)
    is_simple = min(exact.as_integer_ratio()) == 1 or max(exact.as_integer_ratio()) <= 12
    what = f"the right value{', with the wrong sign' * bool(ratio < 0)}: a constant factor is off"
    if is_simple and abs(exact - size) <= 1e-5 * size and exact != 1:
        times = IN_WORDS.get(exact, f"{exact} times" if exact > 1 else f"{exact} of")
        what += ", as if a mean were taken for a sum" * (1 / exact in counts)
        what += ", as if a mean's division were missing" * (exact in counts)
        yield f"it is exactly {times} {what}"
    elif np.unique(truth).size > 1:  # one number is always some multiple of another
        yield f"it is {size:.6g} times {what}"


def _of_the_rule(answer: np.ndarray, rule: Formula | None, name_of: NameOf) -> Iterator[str]:
    """Spoil the right rule in the usual ways, and see whether one of them gives the answer."""
    if not (rule and rule.is_code):
        return
    tree = rule.tree()

    def spelled(node: ast.expr) -> str:
        return rule.of_tree(node).written(name_of)

    for node in ast.walk(tree):
        for instead, words in _spoilings(node, spelled):
            if agree(rule.of_tree(copy.deepcopy(tree, {id(node): instead})).attempt(), answer):
                yield words


def _spoilings(node: ast.AST, spelled: Callable[[ast.expr], str]) -> Iterator[tuple[ast.AST, str]]:
    if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
        yield node.value, f"the transpose of {spelled(node.value)} is missing"
    if isinstance(node, ast.keyword) and node.arg == "axis" and isinstance(node.value, ast.Constant):
        for axis in range(4):
            words = f"the sum is over axis {axis}, and should be over axis {spelled(node.value)}"
            yield ast.keyword("axis", ast.Constant(axis)), words
    if not isinstance(node, ast.BinOp):
        return
    left, right = node.left, node.right
    if isinstance(node.op, ast.MatMult):
        yield ast.BinOp(right, node.op, left), "the operands of @ are the wrong way round"
        yield ast.BinOp(ast.Attribute(left, "T"), node.op, right), f"{spelled(left)} should not be transposed"
        yield ast.BinOp(left, node.op, ast.Attribute(right, "T")), f"{spelled(right)} should not be transposed"
        yield ast.BinOp(left, ast.Mult(), right), "it has * where it needs the matrix product @"
    elif isinstance(node.op, ast.Mult | ast.Add):
        what = "factor" if isinstance(node.op, ast.Mult) else "term"
        yield left, f"the {what} {spelled(right)} is missing"
        yield right, f"the {what} {spelled(left)} is missing"
    elif isinstance(node.op, ast.Div):
        yield left, f"the division by {spelled(right)} is missing"
    elif isinstance(node.op, ast.Sub):
        yield ast.BinOp(left, ast.Add(), right), f"the sign of {spelled(right)} is wrong"
        yield left, f"the term -{spelled(right)} is missing"


def _first_difference(answer: np.ndarray, truth: np.ndarray) -> str:
    place = place_of_largest(abs(answer - truth))
    where = f" at {list(place)}" if place else ""
    is_close = np.allclose(answer, truth, 1e-3, 0)
    return f"it is {answer[place]:.7g}{where}, and should be {truth[place]:.7g}" + ". Was it rounded?" * bool(is_close)
