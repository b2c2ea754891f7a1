"""For two ranks. Drops each of FSDP2's waits in turn, and writes the verdicts to waits.json.

"reported": the checker finds a race without it.
"redundant": without it, each operation still comes after the very same operations. That is worked
out here from a trace of the run, with no help from the checker, and no regard to memory.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch
import torch.distributed as dist
from accrue_torch import _activation
from accrue_torch._journal import Journal
from accrue_torch._report import Findings
from torch import nn
from torch.cuda import Event
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_any_only

# Between them, they reach FSDP2's waits for prefetching, replicas, offloading and mixed precision.
SETTINGS = ["plain", "accumulating", "mixed", "replicated", "offloaded", "prefetching", "event"]


def train(setting):
    shape = (2, 1) if setting == "replicated" else (2,)
    options = {"mesh": init_device_mesh("cuda", shape, mesh_dim_names=("a", "b")[: len(shape)])}
    if setting in ("mixed", "replicated"):
        options["mp_policy"] = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    if setting == "offloaded":
        options["offload_policy"] = CPUOffloadPolicy()
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))).cuda()
    for part in [*model[:3], model]:
        fully_shard(part, **options)
    if setting == "prefetching":
        model[0].set_modules_to_forward_prefetch([model[1], model[2]])
        model[2].set_modules_to_backward_prefetch([model[1], model[0]])

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        for i in range(1 if setting == "offloaded" else 2):
            model.set_requires_gradient_sync(setting != "accumulating" or i == 1)
            model(torch.randn(4, 8, device="cuda")).square().mean().backward()
        optimizer.step()
        if setting == "event":
            model.set_post_optim_event(torch.cuda.current_stream().record_event())
        optimizer.zero_grad()


class Trace(TorchDispatchMode):
    """Its steps are (what, stream, event, place)."""

    def __init__(self):
        super().__init__()
        self.steps, self.dropped = [], None
        record, wait, synchronize = Event.record, Event.wait, Event.synchronize

        def traced(what, call):
            def method(event, *stream):
                frame = sys._getframe(1)
                while "accrue_torch" in frame.f_code.co_filename:
                    frame = frame.f_back
                file = Path(frame.f_code.co_filename)
                place = f"{file.name}:{frame.f_lineno}" if "fsdp" in file.parts else None
                on = "host" if call is synchronize else (*stream, torch.cuda.current_stream())[0]
                self.steps.append((what, on, event, place))
                if what == "record" or place is None or place != self.dropped:
                    call(event, *stream)

            return method

        Event.record = traced("record", record)
        Event.wait = traced("wait", wait)
        Event.synchronize = traced("wait", synchronize)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            on_device = tree_any_only(torch.Tensor, lambda x: x.is_cuda, (args, result))
            self.steps.append(
                ("launch", torch.cuda.current_stream() if on_device else "host", None, None)
            )
        return result


def order_of(steps, without=None):
    """For each launch, how many launches of each stream come before it."""
    before, marks, order = defaultdict(Counter), {}, []
    for what, stream, event, place in steps:
        before[stream] |= before["host"]
        if what == "launch":
            order.append(dict(before[stream]))
            before[stream][stream] += 1
        elif what == "record":
            marks[event] = before[stream].copy()
        elif without is None or place != without:
            before[stream] |= marks[event]
    return order


def races_in(setting):
    _activation.checker.start_afresh()
    journal.read_new()
    train(setting)
    return Findings([]).add(journal.read_new())


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
journal, trace = Journal({}), Trace()
traces = {}
for setting in SETTINGS:
    assert not races_in(setting), setting
    traces[setting] = trace.steps = []
    with trace:
        train(setting)
    trace.steps = []

verdicts = {}
waits = {place for steps in traces.values() for what, _, _, place in steps if what == "wait"}
for trace.dropped in sorted(waits - {None}):
    # Both ranks run every setting, so that their collectives match.
    is_reported = any([races_in(setting) for setting in SETTINGS])
    matters = any(order_of(each) != order_of(each, trace.dropped) for each in traces.values())
    verdicts[trace.dropped] = {
        (True, True): "reported",
        (False, False): "redundant",
        (False, True): "missed",
        (True, False): "wrongly reported",
    }[is_reported, matters]
if dist.get_rank() == 0:
    Path("waits.json").write_text(json.dumps(verdicts, indent=2))
dist.destroy_process_group()
