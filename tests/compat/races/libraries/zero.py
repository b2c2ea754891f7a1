"""DeepSpeed's ZeRO-2 with overlapped reduction, and one layer on a side stream."""

import deepspeed
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.middle, self.last = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        main = torch.cuda.current_stream()
        x = self.first(x)
        side.wait_stream(main)
        x.record_stream(side)
        with torch.cuda.stream(side):
            x = self.middle(x)
        main.wait_stream(side)
        x.record_stream(main)
        return self.last(x)


deepspeed.init_distributed()
side = torch.cuda.Stream()
model = Model().cuda()
# A gradient is accumulated on the stream that was current when its accumulator was made.
with torch.cuda.stream(side):
    accumulators = [torch.autograd.graph.get_gradient_edge(p) for p in model.middle.parameters()]
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
    config={
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": 2,
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": 2, "overlap_comm": True, "reduce_bucket_size": 150},
    },
)
for _ in range(4):
    engine.backward(engine(torch.randn(4, 8, device=engine.device)).square().mean())
    engine.step()
torch.distributed.destroy_process_group()
