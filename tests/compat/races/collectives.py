"""For two ranks. Each line that takes part in a race says `# racy`, unless given --mended."""

import os
import sys

import torch
import torch.distributed as dist
from torch.cuda import Stream, current_stream, stream
from torch.distributed import _functional_collectives as functional
from torch.distributed import tensor
from torch.distributed.device_mesh import init_device_mesh

MENDED = "--mended" in sys.argv
RANK = int(os.environ["RANK"])


def full(value, size=4):
    return torch.full((size,), float(value), device="cuda")


def expect(x, *values):
    assert x.tolist() == list(values), x


def unwaited_all_reduce():
    x = full(1)
    work = dist.all_reduce(x, async_op=True)  # racy
    if MENDED:
        work.wait()
    x.sum()  # racy


def waited_for_on_another_stream():
    side, x = Stream(), full(1)
    work = dist.all_reduce(x, async_op=True)  # racy
    with stream(None if MENDED else side):
        work.wait()
    x.sum()  # racy


def input_changed_under_an_all_gather():
    x, out = full(RANK), full(0, 8)
    work = dist.all_gather_into_tensor(out, x, async_op=True)  # racy
    x.sum()
    if MENDED:
        work.wait()
    x.zero_()  # racy


def launched_before_its_input_is_ready():
    side, x = Stream(), full(1)
    side.wait_stream(current_stream())
    with stream(side):
        x.add_(1)  # racy
    if MENDED:
        current_stream().wait_stream(side)
    dist.all_reduce(x)  # racy


def synchronous_on_a_side_stream():
    side, x = Stream(), full(1)
    side.wait_stream(current_stream())
    with stream(side):
        dist.all_reduce(x)  # racy
    if MENDED:
        current_stream().wait_stream(side)
    x.sum()  # racy


def unwaited_receive():
    x, y = full(RANK), full(-1)
    sending = dist.isend(x, 1 - RANK)
    receiving = dist.irecv(y, 1 - RANK)  # racy
    if MENDED:
        receiving.wait()
    y.sum()  # racy
    receiving.wait()
    sending.wait()
    expect(y, *[1 - RANK] * 4)


def a_root_may_read_what_it_broadcasts():
    x = full(RANK + 1)
    work = dist.broadcast(x, 0, async_op=True)
    if RANK == 0:
        x.sum()
    work.wait()
    expect(x, 1, 1, 1, 1)


def tensors_are_held_for_the_collective():
    dist.all_reduce(full(1), async_op=True)
    full(2)


def futures_wait():
    x = full(RANK + 1)
    halved = dist.all_reduce(x, async_op=True).get_future().then(lambda f: f.value()[0] / 2)
    expect(halved.wait(), 1.5, 1.5, 1.5, 1.5)


def a_barrier_makes_the_host_wait():
    x = full(1)
    dist.barrier()
    with stream(Stream()):
        x.sum().item()


def gloo_keeps_nothing_of_ours():
    """Its threads would free it at some later time, and could deadlock over the GIL."""
    before = torch.cuda.memory_allocated()
    for _ in range(200):
        with torch.inference_mode():
            dist.all_reduce(full(1))
        assert torch.cuda.memory_allocated() == before


def sums_are_right():
    x = full(RANK + 1, 2)
    dist.all_reduce(x, dist.ReduceOp.AVG)
    expect(x, 1.5, 1.5)
    x = full(RANK + 1, 2)
    dist.reduce(x, 1)
    expect(x, *[[1, 3][RANK]] * 2)

    whole, part = torch.arange(4.0, device="cuda").view(2, 2) + RANK, full(0, 2)
    dist.reduce_scatter_tensor(part, whole, dist.ReduceOp.AVG)
    expect(part, 0.5 + 2 * RANK, 1.5 + 2 * RANK)
    expect(whole.flatten(), *range(RANK, RANK + 4))
    dist.reduce_scatter(part, list(whole))
    expect(part, 1 + 4 * RANK, 3 + 4 * RANK)
    expect(functional.all_reduce(part, "sum", dist.group.WORLD) + 0, 6, 10)


def exchanges_are_right():
    x, out = torch.arange(2.0, device="cuda") + 2 * RANK, full(0, 2)
    dist.all_to_all_single(out, x)
    expect(out, RANK, RANK + 2)
    parts = [full(0, 2), full(0, 2)]
    dist.all_gather(parts, x)
    expect(torch.cat(parts), 0, 1, 2, 3)
    narrow = full(0, 4).to(torch.float8_e4m3fn)
    dist.all_gather_into_tensor(narrow, x.to(narrow.dtype))
    expect(narrow.float(), 0, 1, 2, 3)
    both = [dist.P2POp(dist.isend, x, 1 - RANK), dist.P2POp(dist.irecv, out, 1 - RANK)]
    for work in dist.batch_isend_irecv(both):
        work.wait()
    expect(out, 2 - 2 * RANK, 3 - 2 * RANK)
    names = [None, None]
    dist.all_gather_object(names, f"rank {RANK}")
    assert names == ["rank 0", "rank 1"]
    alone = dist.new_group([1])
    if RANK == 1:
        dist.all_reduce(x, group=alone)
        expect(x, 2, 3)


def shards_of_a_mesh_draw_their_own_numbers():
    mesh = init_device_mesh("cuda", (1, 2))
    torch.manual_seed(0)
    x = tensor.randn(4, device_mesh=mesh, placements=[tensor.Replicate(), tensor.Shard(0)])
    assert len(set(x.full_tensor().tolist())) == 4


torch.cuda.set_device(RANK)
dist.init_process_group("nccl", device_id=torch.device("cuda", RANK))
assert dist.get_backend() == "nccl"
for case in (
    unwaited_all_reduce,
    waited_for_on_another_stream,
    input_changed_under_an_all_gather,
    launched_before_its_input_is_ready,
    synchronous_on_a_side_stream,
    unwaited_receive,
    a_root_may_read_what_it_broadcasts,
    tensors_are_held_for_the_collective,
    futures_wait,
    a_barrier_makes_the_host_wait,
    gloo_keeps_nothing_of_ours,
    sums_are_right,
    exchanges_are_right,
    shards_of_a_mesh_draw_their_own_numbers,
):
    case()
    torch.cuda.synchronize()
dist.destroy_process_group()
