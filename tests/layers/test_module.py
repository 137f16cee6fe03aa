import copy
import pickle

import numpy as np
import pytest

import nn


class Nested(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(2, 2, rng=0), [nn.Dropout(rng=0)]]
        self.heads = {"a": nn.Linear(2, 2, bias=False), "again": self.blocks[0]}
        self.heads["a"].weight = self.blocks[0].weight
        self.scale = nn.Parameter([2.0], requires_grad=False)
        self.blocks[0].owner = self

    def forward(self, x):
        return self.heads["a"](self.blocks[1][0](self.blocks[0](x))) * self.scale


def test_parameters_are_found_once_each_in_order():
    assert list(dict(Nested().named_parameters())) == ["blocks.0.weight", "blocks.0.bias", "scale"]
    model = nn.Sequential(np.tanh, nn.MLP([2, 3, 1]), nn.BatchNorm(1))
    paths = "1.0.weight 1.0.bias 1.2.weight 1.2.bias 2.weight 2.bias 2.running_mean 2.running_var"
    assert list(model.state_dict()) == paths.split()


def test_layers_in_a_set_are_refused_rather_than_left_untrained():
    model = Nested()
    model.extra = {nn.Linear(1, 1)}
    with pytest.raises(TypeError, match="extra is a set"):
        model.parameters()


def test_modes_reach_every_layer():
    model = Nested()
    assert not model.eval().blocks[1][0].training
    assert model.train().blocks[1][0].training


def test_a_tied_parameter_steps_once_and_a_frozen_one_never():
    model = Nested().eval()
    weight = model.blocks[0].weight
    model(np.ones((1, 2))).sum().backward()
    expected = weight.data - 0.1 * weight.grad
    nn.SGD([*model.parameters(), weight], 0.1).step()
    np.testing.assert_array_equal(weight.data, expected)
    assert model.scale.item() == 2


def test_repr_shows_shapes_and_counts():
    assert repr(Nested()).splitlines() == [
        "Nested(scale=(1,))  # 7 parameters, 1 frozen",
        "  blocks.0: Linear(weight=(2, 2), bias=(2,))  # 7 parameters, 1 frozen",
        "    owner: the same Nested as above",
        "  blocks.1.0: Dropout(p=0.5)",
        "  heads.a: Linear(weight=(2, 2) tied)  # 4 parameters",
        "  heads.again: the same Linear as above",
    ]


def test_a_state_that_does_not_fit_changes_nothing():
    model = nn.MLP([2, 3, 1], rng=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"2.weight has shape \(3, 2\), but \(3, 1\)"):
        model.load_state_dict(nn.MLP([2, 3, 2]).state_dict())
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_and_its_optimiser_are_cloned_together(clone):
    model = Nested()
    pair = model, nn.Adam(model.parameters())
    twins = [clone(pair), pair]
    for model, optimizer in twins:
        model(np.ones((8, 2))).sum().backward()
        optimizer.step()
    np.testing.assert_equal(*[model.state_dict() for model, _ in twins])
    assert not np.array_equal(model.blocks[0].weight.data, Nested().blocks[0].weight.data)


def test_keys_that_print_alike_have_paths_of_their_own():
    model = nn.Module()
    model.heads = {1: nn.Linear(1, 1, bias=False), "1": nn.Linear(1, 1, bias=False)}
    assert list(model.state_dict()) == ["heads.1.weight", "heads.1.weight'"]
