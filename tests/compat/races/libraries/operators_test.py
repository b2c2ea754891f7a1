"""Each operator that PyTorch has samples for gives the CPU's results and gradients."""

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

LEFT_OUT = {
    "empty": "its result is not written",
    "jiterator": "it is refused",
    "sparse.sampled_addmm": "it is refused",
    "sparse.mm": "it is refused",
    "as_strided.partial_views": "a copy of the sample lacks what is outside the view",
    "tensor_split": "its indices must stay on the CPU",
}
OPERATORS = {
    name: each
    for each in op_db
    for name in [f"{each.name}.{each.variant_test_name}".rstrip(".")]
    if torch.float32 in each.supported_dtypes("cpu") and not any(part in name for part in LEFT_OUT)
}


def on_device(value):
    if isinstance(value, torch.Tensor):
        return value.detach().cuda().requires_grad_(value.requires_grad)
    return "cuda" if str(value) == "cpu" else value


def results(operator, sample):
    torch.manual_seed(0)
    first, rest, options = sample
    outputs = [x for x in tree_leaves(operator(first, *rest, **options)) if torch.is_tensor(x)]
    inputs = [x for x in tree_leaves(sample) if torch.is_tensor(x) and x.requires_grad]
    losses = [x.abs().sum() for x in outputs if x.requires_grad and x.layout == torch.strided]
    return outputs, losses and torch.autograd.grad(losses, inputs, allow_unused=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPERATORS)
def test_same_as_on_the_cpu(name):
    operator = OPERATORS[name]
    samples = list(operator.sample_inputs("cpu", torch.float32, operator.supports_autograd))
    assert samples
    for each in samples[:: max(1, len(samples) // 8)]:
        sample = (each.input, each.args, each.kwargs)
        moved = tree_map(on_device, sample)
        torch.testing.assert_close(
            results(operator, moved), results(operator, sample), equal_nan=True, check_device=False
        )
