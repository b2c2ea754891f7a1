"""compat::node_from_python, in an extension built against this Python's PyTorch."""

import gc
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 3 * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad


@pytest.fixture(scope="module")
def nodes():
    include = HERE.parents[2] / "compat/include"
    return cpp_extension.load(
        "nodes", [str(HERE / "nodes.cpp")], extra_include_paths=[str(include)]
    )


@pytest.fixture
def x():
    return torch.ones(2, requires_grad=True)


@pytest.mark.parametrize("function", [torch.sin, Triple.apply])
def test_gives_the_tensors_own_node_and_keeps_it_alive(nodes, x, function):
    y = function(x)
    held, name = nodes.hold(y.grad_fn), y.grad_fn.name()
    assert held.made(y)
    assert not held.made(function(x))
    del y
    gc.collect()
    assert held.name() == name


def test_gives_a_leafs_accumulator(nodes, x):
    accumulator = x.sin().grad_fn.next_functions[0][0]
    assert nodes.hold(accumulator).name() == "torch::autograd::AccumulateGrad"


@pytest.mark.parametrize("other", [None, 3, torch.ones(1), Triple])
def test_refuses_what_is_no_grad_fn(nodes, other):
    with pytest.raises(TypeError, match=f"expected a grad_fn, but got .*{type(other).__name__}"):
        nodes.hold(other)


def test_a_python_functions_grad_fn_owns_its_node_from_2_13(nodes, x):
    grad_fn = Triple.apply(x).grad_fn
    if torch.__version__ >= "2.13":
        assert nodes.hold(grad_fn).name() == "TripleBackward"
    else:
        with pytest.raises(RuntimeError, match="TripleBackward has no node"):
            nodes.hold(grad_fn)
