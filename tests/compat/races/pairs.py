"""Small programs that race unless `mended`. Each line that takes part in a race says `# racy`."""

import io
import threading

import torch
from torch import nn
from torch.cuda import Event, Stream, current_stream, stream

N = 1024
PAIRS = []


def pair(kind="missing wait"):
    def register(program):
        program.kind = kind
        PAIRS.append(program)
        return program

    return register


def ready(*shape, device="cuda"):
    x = torch.rand(*shape, device=device)
    torch.cuda.synchronize(device)
    return x


@pair()
def read_after_write(mended):
    side = Stream()
    x = torch.ones(N, device="cuda")  # racy
    if mended:
        side.wait_stream(current_stream())
    with stream(side):
        x.sum()  # racy


@pair()
def write_after_read(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.sum()  # racy
    if mended:
        current_stream().wait_stream(side)
    x.zero_()  # racy


@pair()
def write_after_write_by_out(mended):
    side, x, y = Stream(), ready(N), ready(N)
    with side:
        torch.neg(x, out=y)  # racy
    if mended:
        side.synchronize()
    torch.abs(x, out=y)  # racy


@pair()
def wait_in_the_wrong_direction(mended):
    side, x = Stream(), ready(N)
    x.add_(1)  # racy
    side.wait_stream(current_stream()) if mended else current_stream().wait_stream(side)
    with stream(side):
        x.mul_(2)  # racy


@pair()
def event_recorded_too_early(mended):
    side, x, event = Stream(), ready(N), Event()
    with stream(side):
        event.record()
        x.add_(1)  # racy
        if mended:
            event.record()
    event.wait()
    x.sum()  # racy


@pair()
def event_recorded_after_the_wait(mended):
    side, x, event = Stream(), ready(N), Event()
    with stream(side):
        x.add_(1)  # racy
    if mended:
        event.record(side)
    current_stream().wait_event(event)
    event.record(side)
    x.sum()  # racy


@pair()
def chain_through_a_third_stream(mended):
    a, b, c, x = Stream(), Stream(), Stream(), ready(N)
    with stream(a):
        x.add_(1)  # racy
    if mended:
        b.wait_stream(a)
    c.wait_stream(b)
    with stream(c):
        x.sum()  # racy


@pair()
def polled_event(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.add_(1)  # racy
    event = side.record_event()
    while mended and not event.query():
        pass
    x.sum()  # racy


def _host_wait(name, wait, no_wait):
    def program(mended):
        side, x, y = Stream(), ready(N), ready(4)
        mask = y > 0.5
        x.add_(1)  # racy
        (wait if mended else no_wait)(y, mask)
        with stream(side):
            x.sum()  # racy

    program.__name__ = f"host_waits_in_{name}"
    pair()(program)


_host_wait("item", lambda y, _: y[0].item(), lambda y, _: y[0].clone())
_host_wait("nonzero", lambda y, _: y.nonzero(), lambda y, _: y.count_nonzero())
_host_wait("equal", lambda y, _: y.equal(y + 1), lambda y, _: y.eq(y + 1))
_host_wait("a_mask", lambda y, mask: y[mask], lambda y, mask: y[mask.long()])
_host_wait("download", lambda y, _: y.cpu(), lambda y, _: y.to("cpu", non_blocking=True))
_host_wait(
    "upload",
    lambda *_: torch.ones(4).cuda(),
    lambda *_: torch.ones(4).cuda(non_blocking=True),
)


@pair()
def item_waits_for_its_own_stream_only(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        total = x.sum()  # racy
    if mended:
        torch.cuda.synchronize()
    total.item()  # racy


@pair()
def halves(mended):
    side, x = Stream(), ready(N)
    x[: N // 2].add_(1)  # racy
    with stream(side):
        x[N // 2 - (not mended) :].add_(1)  # racy


@pair()
def columns(mended):
    side, x = Stream(), ready(64, 64)
    x[:, :32].add_(1)  # racy
    with stream(side):
        x.t()[32 if mended else 31 :].add_(1)  # racy


@pair()
def diagonal_and_a_corner(mended):
    side, x = Stream(), ready(8, 8)
    x.diagonal().zero_()  # racy
    with stream(side):
        x[:4, 4 if mended else 3 :].sum()  # racy


@pair()
def windows_of_unfold(mended):
    side, x = Stream(), ready(12)
    x.unfold(0, 2, 4).add_(1)  # racy
    with stream(side):
        x[2 if mended else 1 :: 4].sum()  # racy


@pair()
def another_dtype_over_the_same_bytes(mended):
    side, x = Stream(), ready(4)
    x[1].zero_()  # racy
    with stream(side):
        x.view(torch.uint8)[8 if mended else 7].zero_()  # racy


@pair()
def batch_norm_statistics(mended):
    side, x, norm = Stream(), ready(8, 4), nn.BatchNorm1d(4).cuda()
    norm.train(not mended)
    norm(x)  # racy
    with stream(side):
        norm.running_mean.sum()  # racy


@pair("early reuse")
def freed_while_a_side_stream_reads(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.sum()  # racy
    if mended:
        x.record_stream(side)
    del x
    torch.zeros(N, device="cuda")  # racy


@pair("early reuse")
def freed_and_waited_for_before_the_reuse(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.sum()  # racy
    del x
    y = torch.empty(N // 2, device="cuda")
    if mended:
        current_stream().wait_stream(side)
    y.zero_()  # racy


@pair("early reuse")
def recorded_on_the_wrong_stream(mended):
    side, other, x = Stream(), Stream(), ready(N)
    with stream(side):
        x.sum()  # racy
    x[:1].record_stream(side if mended else other)
    del x
    torch.zeros(N, device="cuda")  # racy


@pair("early reuse")
def empty_first_written_on_a_side_stream(mended):
    side = Stream()
    torch.ones(N, device="cuda")  # racy
    y = torch.empty(N, device="cuda")
    if mended:
        side.wait_stream(current_stream())
    with stream(side):
        y.zero_()  # racy


@pair("early reuse")
def recorded_on_its_own_stream(mended):
    side = Stream()
    torch.ones(N, device="cuda").record_stream(current_stream())  # racy
    y = torch.empty(N, device="cuda")
    if mended:
        side.wait_stream(current_stream())
    with stream(side):
        y.zero_()  # racy


@pair()
def growing_a_tensor_copies_it(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.add_(1)  # racy
    if mended:
        current_stream().wait_stream(side)
    x.resize_(2 * N)  # racy


@pair("early reuse")
def storage_resized_to_nothing(mended):
    side, x = Stream(), ready(N)
    with stream(side):
        x.sum()  # racy
    if mended:
        current_stream().wait_stream(side)
    x.untyped_storage().resize_(0)
    x.untyped_storage().resize_(4 * N)
    x.zero_()  # racy


@pair("early reuse")
def prefetcher(mended):
    side, weight = Stream(), ready(8, 8)
    loader = torch.utils.data.DataLoader(torch.rand(32, 8), batch_size=8, pin_memory=True)
    for batch in loader:
        with stream(side):
            x = batch.cuda(non_blocking=True)  # racy
        current_stream().wait_stream(side)
        if mended:
            x.record_stream(current_stream())
        x @ weight  # racy


def _host_read(name, read):
    def program(mended):
        on_host = ready(4).to("cpu", non_blocking=True)  # racy
        if mended:
            current_stream().synchronize()
        eval(read, {"x": on_host, "torch": torch, "io": io})

    program.__name__ = f"download_read_by_{name}"
    program.also_at = "<string>"
    pair()(program)


_host_read("sum", "x.sum()")
_host_read("item", "x[1].item()")
_host_read("numpy", "x.numpy()")
_host_read("tolist", "x.tolist()")
_host_read("clone", "x.clone()")
_host_read("print", "str(x)")
_host_read("saving", "torch.save(x, io.BytesIO())")


@pair()
def pinned_buffer_refilled_during_its_upload(mended):
    buffer, x = torch.zeros(N, pin_memory=True), ready(N)
    for i in range(2):
        buffer.fill_(i)  # racy
        x.copy_(buffer, non_blocking=True)  # racy
        if mended:
            current_stream().record_event().synchronize()


@pair()
def pageable_memory_is_staged(mended):
    buffer = torch.zeros(N, pin_memory=not mended)
    buffer.cuda(non_blocking=True)  # racy
    buffer.zero_()  # racy


@pair()
def registered_memory_is_pinned(mended):
    buffer, x = torch.zeros(N), ready(N)
    torch.cuda.cudart().cudaHostRegister(buffer.data_ptr(), buffer.nbytes, 0)
    buffer.copy_(x, non_blocking=not mended)  # racy
    buffer.sum()  # racy
    torch.cuda.cudart().cudaHostUnregister(buffer.data_ptr())


@pair()
def fused_step_writes_gradients_only_to_unscale_them(mended):
    side, w = Stream(), ready(N).requires_grad_()
    optimizer = torch.optim.Adam([w], fused=True)
    optimizer.grad_scale, w.grad = None if mended else ready(1), ready(N)
    optimizer.step()  # racy
    with stream(side):
        w.grad.norm()  # racy


@pair()
def offloaded_and_fetched_on_two_streams(mended):
    out, back, x = Stream(), Stream(), ready(N)
    buffer = torch.empty(N).pin_memory()
    with stream(out):
        buffer.copy_(x, non_blocking=True)  # racy
    if mended:
        back.wait_stream(out)
    with stream(back):
        buffer.cuda(non_blocking=True)  # racy


@pair()
def copy_between_devices(mended):
    side, x = Stream(1), ready(N)
    y = x.to("cuda:1")  # racy
    if mended:
        side.wait_stream(current_stream(1))
    with stream(side):
        y.sum()  # racy


@pair()
def synchronize_is_for_one_device(mended):
    side, x = Stream("cuda:2"), ready(N, device="cuda:2")
    with stream(side):
        x.add_(1)  # racy
    torch.cuda.synchronize(2 if mended else 0)
    x.sum()  # racy


@pair()
def another_thread_has_its_own_current_stream(mended):
    side, x = Stream(), ready(N)

    def read():
        with stream(side if mended else None):
            x.sum()  # racy

    with stream(side):
        x.add_(1)  # racy
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()


@pair()
def generic_accelerator_interface(mended):
    side, main, x = torch.Stream("cuda"), torch.accelerator.current_stream(), ready(N)
    x.add_(1)  # racy
    if mended:
        side.wait_event(main.record_event())
    with side:
        x.sum()  # racy


@pair()
def backward_on_a_side_stream(mended):
    side, w = Stream(), ready(N).requires_grad_()
    with stream(side):
        loss = (w * w).sum()
        loss.backward()  # racy
    if mended:
        current_stream().wait_stream(side)
    w.grad.norm()  # racy


@pair()
def engine_orders_its_streams_for_the_caller_only(mended):
    side, other, w = Stream(), Stream(), ready(N).requires_grad_()
    with stream(side):
        hidden = w * w
    current_stream().wait_stream(side)
    hidden.sum().backward()  # racy
    with stream(None if mended else other):
        w.grad.norm()  # racy


@pair()
def hook_reduces_on_a_side_stream(mended):
    side, w = Stream(), ready(N).requires_grad_()

    def reduce(parameter):
        if mended:
            side.wait_stream(current_stream())
        with stream(side):
            parameter.grad.div_(2)  # racy

    w.register_post_accumulate_grad_hook(reduce)
    (w * 3).sum().backward()  # racy


@pair()
def next_micro_batch_adds_under_a_hook(mended):
    side, w = Stream(), ready(N).requires_grad_()

    def reduce(parameter):
        side.wait_stream(current_stream())
        with stream(side):
            parameter.grad.norm()  # racy

    w.register_post_accumulate_grad_hook(reduce)
    for _ in range(2):
        (w * 3).sum().backward()  # racy
        if mended:
            current_stream().wait_stream(side)


@pair()
def function_returns_an_unfinished_gradient(mended):
    side, w = Stream(), ready(N).requires_grad_()
    kept = []

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 3

        @staticmethod
        def backward(context, grad):
            side.wait_stream(current_stream())
            with stream(side):
                kept.extend([grad, grad * 3])  # racy
            if mended:
                current_stream().wait_stream(side)
            return kept[-1]

    Triple.apply(w).sum().backward()  # racy


@pair()
def optimizer_on_a_side_stream(mended):
    side, model, x = Stream(), nn.Linear(8, 8).cuda(), ready(4, 8)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model(x).sum().backward()
    torch.cuda.synchronize()
    with stream(side):
        optimizer.step()  # racy
    if mended:
        current_stream().wait_stream(side)
    model(x)  # racy


@pair()
def sparse_gradient(mended):
    side, table = Stream(), nn.Embedding(8, 4, sparse=True).cuda()
    table(torch.tensor([1, 2], device="cuda")).sum().backward()  # racy
    if mended:
        side.wait_stream(current_stream())
    with stream(side):
        table.weight.grad.coalesce()  # racy


@torch.library.custom_op("pairs::double_", mutates_args=["x"], device_types="cpu")
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


@pair()
def custom_operator(mended):
    side, x = Stream(), ready(N)
    double_(x)  # racy
    if mended:
        side.wait_stream(current_stream())
    with stream(side):
        x.sum()  # racy


@pair()
def inference_mode(mended):
    with torch.inference_mode():
        side, x = Stream(), ready(2, 2, 8, 8)
        y = nn.functional.scaled_dot_product_attention(x, x, x)  # racy
        if mended:
            side.wait_stream(current_stream())
        with stream(side):
            y.sum()  # racy
