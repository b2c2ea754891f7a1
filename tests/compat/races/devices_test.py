"""What programs ask of torch.cuda, and what a report says."""

import re
import time

import pytest
import torch
from accrue_torch._report import as_text


def test_devices():
    assert torch.cuda.is_available() and torch.accelerator.is_available()
    assert torch.cuda.device_count() == torch.accelerator.device_count() == 4
    assert torch.cuda.is_bf16_supported()
    with torch.cuda.device(2):
        assert torch.ones(1, device="cuda").device == torch.device("cuda:2")
        assert torch.cuda.Stream().device == torch.device("cuda:2")
    assert torch.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match="Invalid device id 4: there are 4"):
        torch.ones(1, device="cuda:4")


def test_streams_nest():
    a, b = torch.cuda.Stream(priority=-1), torch.cuda.Stream(1)
    assert a != b and len({a, b, torch.cuda.default_stream(0), torch.cuda.default_stream(1)}) == 4
    with torch.cuda.stream(a):
        with torch.cuda.stream(b):
            assert (torch.cuda.current_stream(), torch.cuda.current_stream(0)) == (b, a)
        assert torch.cuda.current_stream() == a
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_mixed_devices_are_refused_as_on_a_gpu(other):
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        torch.ones(2, device="cuda") + torch.ones(2, device=other)
    with pytest.raises(TypeError, match="numpy"):
        torch.ones(2, device="cuda").numpy()


def test_memory_statistics():
    torch.cuda.reset_peak_memory_stats(3)
    before = torch.cuda.memory_allocated(3)
    x = torch.empty(1 << 20, device="cuda:3")
    y = x[:10] + 1  # 40 bytes take a block of 512.
    assert torch.cuda.memory_allocated(3) - before == (4 << 20) + 512
    del x
    assert torch.cuda.memory_allocated(3) - before == 512
    assert torch.cuda.max_memory_allocated(3) - before == (4 << 20) + 512
    torch.cuda.empty_cache()
    torch._C._accelerator_emptyHostCache()
    free, total = torch.cuda.mem_get_info(3)
    assert total - free == torch.cuda.memory_reserved(y.device) >= 512
    assert "Allocated memory" in torch.cuda.memory_summary(3)
    if hasattr(torch.accelerator, "memory_allocated"):
        assert torch.accelerator.memory_allocated(3) == torch.cuda.memory_allocated(3)


def test_timing_events():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    outer = time.perf_counter()
    start.record()
    time.sleep(0.02)
    end.record()
    end.synchronize()
    assert 20 <= start.elapsed_time(end) <= 1000 * (time.perf_counter() - outer)


def test_profilers_run():
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile, torch.cuda.nvtx.range("step"):
        torch.cuda._sleep(1000)
        torch.ones(2, 2, device="cuda").mm(torch.ones(2, 2, device="cuda"))
    assert [each.count for each in profile.key_averages() if each.key == "aten::mm"] == [1]


def test_report_names_the_tensor_the_streams_and_the_fix(watch):
    model, producer, consumer = (
        torch.nn.Linear(3, 2).cuda(),
        torch.cuda.Stream(),
        torch.cuda.Stream(),
    )
    with torch.cuda.stream(producer):
        loss = model(torch.ones(4, 3, device="cuda")).sum()
        loss.backward()
    for _ in range(3):
        with torch.cuda.stream(consumer):
            model.weight.grad.norm()

    (race,) = watch.races()
    assert race["tensor"] == {
        "name": "model.weight.grad",
        "dtype": "float32",
        "shape": [2, 3],
        "device": "cuda:0",
    }
    first, second = race["first"], race["second"]
    assert (first["access"], first["node"]) == ("write", "AddmmBackward0")
    assert first["place"]["code"] == "loss.backward()"
    assert first["forward"]["code"].startswith("loss = model(")
    assert first["stream"] == "stream `producer` of cuda:0"
    assert (second["access"], second["place"]["code"]) == ("read", "model.weight.grad.norm()")
    assert race["fix"].startswith("call consumer.wait_stream(producer) before ")
    assert f"devices_test.py:{second['place']['line']}: model.weight" in as_text(race)


def test_report_does_not_keep_tensors_alive(watch):
    before, side = torch.cuda.memory_allocated(), torch.cuda.Stream()
    x = torch.ones(1024, device="cuda")
    with torch.cuda.stream(side):
        x.zero_()
    del x
    assert torch.cuda.memory_allocated() == before
    assert len(watch.races()) == 1


def test_fixes_for_reuse_and_for_the_host(watch):
    side, x = torch.cuda.Stream(), torch.ones(8).cuda()
    with torch.cuda.stream(side):
        on_host = x.to("cpu", non_blocking=True)
    del x
    torch.zeros(8, device="cuda")
    on_host.sum()
    reuse, host = watch.races()
    assert reuse["fix"].startswith("call record_stream(side) on the tensor that ")
    assert reuse["memory"]["allocated"]["code"].endswith("torch.ones(8).cuda()")
    assert host["fix"].startswith("call side.synchronize() before ")
    assert (host["tensor"]["name"], host["second"]["stream"]) == ("on_host", "the host")


def test_legacy_tensor_types():
    x = torch.cuda.FloatTensor([1, 2])
    assert isinstance(x, torch.cuda.FloatTensor) and not isinstance(x.cpu(), torch.cuda.FloatTensor)
    y = x.cpu().type(torch.cuda.LongTensor)
    assert (y.is_cuda, y.dtype, y.tolist()) == (True, torch.int64, [1, 2])


def test_attention_limited_to_a_cuda_kernel():
    ones = torch.ones(1, 1, 2, 8, device="cuda")
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        assert torch.nn.functional.scaled_dot_product_attention(ones, ones, ones).equal(ones)


def test_an_optimizer_step_before_backward_is_an_error_as_on_a_gpu():
    w = torch.ones(2, device="cuda", requires_grad=True)
    w.grad, loss = torch.ones_like(w), (w * w).sum()
    torch.optim.SGD([w], lr=0.1, foreach=True).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_race_beside_tensors_that_have_no_storage(watch):
    def racing(wrapped):
        with torch.cuda.stream(torch.cuda.Stream()):
            return wrapped + 1

    torch.func.functionalize(racing)(torch.ones(8, device="cuda"))
    assert len(watch.races()) == 1


def test_races_within_one_backward_pass_are_told_apart_by_their_forward_lines(watch):
    """Backward frees what each side stream's node had saved, and the next node may reuse that."""
    u, v, w = (torch.ones(8, device="cuda", requires_grad=True) for _ in range(3))
    main, a, b = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
    last, inputs = w.tanh(), [w.detach() + 1, w.detach() + 2]
    a.wait_stream(main)
    b.wait_stream(main)
    with torch.cuda.stream(a):
        first = u * inputs.pop()
    with torch.cuda.stream(b):
        second = v * inputs.pop()
    main.wait_stream(a)
    main.wait_stream(b)
    grads = torch.ones(3, 8, device="cuda")
    torch.autograd.backward([first, second, last], list(grads))
    forwards = {each["first"]["forward"]["code"] for each in watch.races()}
    assert forwards == {"first = u * inputs.pop()", "second = v * inputs.pop()"}


def test_a_wait_that_belongs_inside_a_call_is_put_there(watch):
    side, x = torch.cuda.Stream(), torch.ones(8).cuda()

    def doubled():
        with torch.cuda.stream(side):
            return x * 2

    x + doubled()
    (race,) = watch.races()
    assert race["first"]["place"]["code"] == "return x * 2"
    assert re.search(
        rf"wait_stream\(side\) after .*:{race['first']['place']['line']}$", race["fix"]
    )


def test_seeding_a_device_leaves_the_cpu_alone():
    expected = torch.rand(4)
    torch.manual_seed(0)
    draws = []
    for seed in (1, 1, 2):
        torch.cuda.manual_seed(seed)
        draws.append(torch.rand(4, device="cuda").tolist())
    assert draws[0] == draws[1] != draws[2]
    assert torch.rand(4).equal(expected)


def test_a_state_that_a_gpu_saved_is_accepted():
    torch.cuda.set_rng_state(torch.tensor([5, 12]).view(torch.uint8))
    assert (torch.cuda.initial_seed(), torch.cuda.default_generators[0].get_offset()) == (5, 12)


def test_histogram_of_integers():
    assert torch.tensor([0, 2, 2], device="cuda").histc(3, 0, 2).tolist() == [1, 0, 2]


@pytest.mark.parametrize("on_a_side_stream", [False, True])
def test_a_hook_does_not_see_the_callers_stream_on_another_device(on_a_side_stream):
    x, seen = torch.ones(1, device="cuda:0", requires_grad=True), []
    x.register_hook(lambda _: seen.append(torch.cuda.current_stream(1)))
    loss, grad = x * 2, torch.ones_like(x)
    with torch.cuda.stream(torch.cuda.Stream(1) if on_a_side_stream else None):
        loss.backward(grad)
    assert seen == [torch.cuda.default_stream(1)]
