"""Programs give the numbers on a fake device that they give on the CPU, and do not race."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

PROGRAMS = []


def program(function=None, **tolerance):
    """With no tolerance, the bits are the same."""
    if function is None:
        return lambda function: program(function, **tolerance)
    PROGRAMS.append(pytest.param(function, tolerance, id=function.__name__))
    return function


def train(model, x, optimizer=None, forward=None, steps=3):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(steps):
        optimizer.zero_grad()
        for part in x.chunk(2):
            (forward or model)(part).float().square().mean().backward()
        optimizer.step()
    return dict(model.state_dict())


def mlp(device):
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(0.3), nn.Linear(16, 4)).to(device)


@program
def convolutions_and_batch_norm(device):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(4, 4, 2, groups=2),
        nn.GroupNorm(2, 4),
        nn.Flatten(2),
        nn.Conv1d(4, 2, 3),
    )
    return train(model.to(device), torch.randn(4, 3, 8, 8, device=device))


@program
def transformer(device):
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True).to(device)
    optimizer = torch.optim.AdamW(layer.parameters(), foreach=True)
    return train(layer, torch.randn(4, 6, 16, device=device), optimizer)


@program
def attention_with_masks_dropout_and_groups(device):
    q = torch.randn(2, 4, 5, 8, device=device, requires_grad=True)
    k = torch.randn(2, 2, 5, 8, device=device)
    mask = torch.ones(5, 5, dtype=torch.bool, device=device).tril()
    results = [
        functional.scaled_dot_product_attention(q, k, k, enable_gqa=True, **options)
        for options in ({}, {"is_causal": True}, {"attn_mask": mask}, {"dropout_p": 0.5})
    ]
    return results, torch.autograd.grad(sum(results).square().sum(), q)


@program
def padded_batch_through_an_encoder(device):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2).to(device).eval()
    padding = torch.arange(6, device=device) >= torch.tensor([[6], [3]], device=device)
    with torch.no_grad():
        return encoder(torch.randn(2, 6, 16, device=device), src_key_padding_mask=padding)


# The CPU has one kernel for a whole LSTM, which rounds in its own way.
@program(rtol=1e-5, atol=1e-6)
def recurrent_layers(device):
    results = []
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        model = kind(4, 5, num_layers=2, bidirectional=True, batch_first=True).to(device)
        x = torch.randn(4, 3, 4, device=device)
        results.append(train(model, x, forward=lambda part, model=model: model(part)[0]))
        packed = nn.utils.rnn.pack_padded_sequence(x, [3, 2, 2, 1], batch_first=True)
        results.append(model(packed)[0].data)
    return results


@program
def fused_adam(device):
    model = mlp(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return train(model, torch.randn(8, 8, device=device), optimizer)


@program
def autocast_and_scaler(device):
    results = []
    for dtype in (torch.bfloat16, torch.float16):
        model, x = mlp(device), torch.randn(8, 8, device=device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler(device, init_scale=2.0**22, backoff_factor=0.125)
        for _ in range(5):
            optimizer.zero_grad()
            with torch.autocast(device, dtype):
                y = model(x)
            assert y.dtype == dtype
            scaler.scale(y.float().square().mean()).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            scaler.step(optimizer)
            scaler.update()
        assert (scaler.get_scale() < 2.0**22) == (dtype == torch.float16)
        results += [dict(model.state_dict()), scaler.get_scale()]
    return results


@program
def checkpointing_with_dropout(device):
    model, x = mlp(device), torch.randn(8, 8, device=device, requires_grad=True)
    return [
        train(model, x, forward=lambda part, how=how: checkpoint(model, part, use_reentrant=how))
        for how in (False, True)
    ]


@program
def offloaded_activations(device):
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        return train(mlp(device), torch.randn(8, 8, device=device))


@program
def pinned_loader_with_workers(device):
    loader = torch.utils.data.DataLoader(
        torch.rand(16, 8), batch_size=4, shuffle=True, pin_memory=True, num_workers=1
    )
    batches = list(loader)
    assert all(each.is_pinned() for each in batches)
    return [each.to(device, non_blocking=True) for each in batches]


@program
def generators(device):
    generator = torch.Generator(device).manual_seed(7)
    assert generator.device.type == device
    first = torch.randn(4, device=device, generator=generator)
    twin = pickle.loads(pickle.dumps(generator))
    with torch.random.fork_rng(devices=[0]):
        forked = torch.rand(4, device=device)
    return (
        first,
        torch.randperm(9, device=device, generator=generator),
        torch.multinomial(first.abs(), 2, generator=twin),
        forked,
        torch.rand(4, device=device),
    )


@program
def saving_and_copying(device):
    model = mlp(device)
    model.tied = model[0].weight
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert loaded["tied"].device.type == device
    assert loaded["tied"].data_ptr() == loaded["0.weight"].data_ptr()
    twin = copy.deepcopy(model)
    assert twin.tied is twin[0].weight and twin.tied.data_ptr() != model.tied.data_ptr()
    return (
        dict(loaded),
        dict(torch.load(io.BytesIO(file.getvalue()), map_location="cpu")),
        train(twin, torch.randn(4, 8, device=device)),
        pickle.loads(pickle.dumps(model.tied.detach()[1:])),
    )


@program
def sparse_gradients(device):
    table = nn.Embedding(10, 4, sparse=True).to(device)
    x = torch.tensor([[1, 2], [2, 3], [1, 1], [9, 0]], device=device)
    return train(table, x), train(table, x, torch.optim.SparseAdam(table.parameters()))


@program
def views_resizing_and_indexing(device):
    x, out = torch.arange(12.0, device=device), torch.empty(0, device=device)
    view = out.view(-1)
    x.unfold(0, 2, 4).add_(1)
    x[torch.tensor([0, 3])] = -1
    x[x > 9] = 5
    torch.cat([x, x], out=out)
    assert view.untyped_storage().data_ptr() == out.data_ptr()
    x.resize_(20)[12:] = 0
    z = torch.view_as_complex(x.view(10, 2)).conj()
    return x, out, z * z, x.to(torch.float16).softmax(0, torch.float32), x.unique()


@program
def second_derivatives_and_transforms(device):
    x = torch.randn(3, device=device, requires_grad=True)
    (slope,) = torch.autograd.grad(x.sin().prod(), x, create_graph=True)
    hessian = torch.func.hessian(lambda x: x.sin().prod())(x.detach())
    return torch.autograd.grad(slope.sum(), x), hessian


@program
def connectionist_loss(device):
    scores = torch.randn(6, 2, 4, device=device).log_softmax(2)
    return functional.ctc_loss(
        scores, torch.tensor([[1, 2], [3, 3]], device=device), (6, 5), (2, 2)
    )


@program
def compiled_without_inductor(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.RMSNorm(8)).to(device)
    compiled = torch.compile(model, backend="aot_eager")
    return train(model, torch.randn(4, 8, device=device), forward=compiled)


@pytest.mark.parametrize(("function", "tolerance"), PROGRAMS)
def test_same_as_on_the_cpu(function, tolerance):
    results = {}
    for device in ("cpu", "cuda"):
        torch.manual_seed(1)
        results[device] = function(device)
    leaves = torch.utils._pytree.tree_leaves(results["cuda"])
    assert any(isinstance(each, torch.Tensor) and each.is_cuda for each in leaves)
    tolerance = tolerance or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(results["cuda"], results["cpu"], check_device=False, **tolerance)


def test_data_parallel_gives_one_devices_gradient():
    model, x = nn.Linear(8, 4), torch.randn(8, 8)
    twin = copy.deepcopy(model).cuda()
    model(x).square().sum().backward()
    nn.DataParallel(twin)(x).square().sum().backward()
    torch.testing.assert_close(twin.weight.grad.cpu(), model.weight.grad)
