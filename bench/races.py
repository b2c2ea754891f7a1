"""What the race checker costs: python bench/races.py, in a Python with accrue-torch and PyTorch.

It times a transformer's training step under the checker and in a plain CPU process, by turns.
Then it watches the checker's memory over 10,000 steps. The status is 1 if a target is missed.
"""

import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

MOST_SLOWDOWN = 2.0
STEPS = 10_000
MOST_GROWTH = 1 << 20  # From the end of the first fifth of the steps.
ROUNDS = 11


class Size(NamedTuple):
    layers: int
    width: int
    batch: int
    tokens: int


SIZES = [Size(2, 32, 2, 16), Size(2, 64, 4, 32), Size(4, 256, 4, 128), Size(12, 768, 1, 128)]


def make_step(size: Size, device: str) -> Callable[[], None]:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(
        size.width, max(2, size.width // 64), 4 * size.width, dropout=0, batch_first=True
    )
    model = nn.Sequential(
        nn.Embedding(256, size.width),
        nn.TransformerEncoder(layer, size.layers),
        nn.Linear(size.width, 256),
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    text = torch.randint(256, (size.batch, size.tokens), device=device)

    def step() -> None:
        nn.functional.cross_entropy(model(text).flatten(0, 1), text.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def serve(device: str) -> None:
    """Answers the index of a size with the median time of a few steps."""
    step_for = functools.cache(make_step)
    for line in sys.stdin:
        if line.strip() == "memory":
            print(resident_bytes(), flush=True)
            continue
        step, times = step_for(SIZES[int(line)], device), list[float]()
        while sum(times) < 0.1:
            started = time.perf_counter()
            step()
            times.append(time.perf_counter() - started)
        print(statistics.median(times), flush=True)


def resident_bytes() -> list[int]:
    """After each fifth of the steps. Each has a new stream, and the host never waits."""
    step, samples = make_step(SIZES[0], "cuda"), []
    main, state = torch.cuda.current_stream(), torch.zeros(64, device="cuda")
    for i in range(1, STEPS + 1):
        step()
        side = torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            state[i % 64].add_(torch.ones((), pin_memory=True).cuda(non_blocking=True))
        state.record_stream(side)
        main.wait_stream(side)
        if i % (STEPS // 5) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            samples.append(pages * os.sysconf("SC_PAGE_SIZE"))
    return samples


@contextlib.contextmanager
def worker(device: str, threads: int) -> Iterator[Callable[[object], Any]]:
    checker = ["-m", "accrue_torch"] if device == "cuda" else []
    with subprocess.Popen(
        [sys.executable, *checker, __file__, device],
        env={**os.environ, "OMP_NUM_THREADS": str(threads)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask(request: object) -> Any:
            assert process.stdout
            time.sleep(0.25 * (threads > 1))  # Until the other worker's threads stop spinning.
            print(request, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask
    if process.returncode != 0:
        sys.exit(f"The worker on {device} ended with status {process.returncode}.")


def main() -> bool:
    rows, ratios = [], []
    for threads in (1, 2):
        with worker("cpu", threads) as plain, worker("cuda", threads) as checked:
            for i, size in enumerate(SIZES):
                pairs = [(plain(i), checked(i)) for _ in range(1 + ROUNDS)][1:]
                ratios.append(statistics.median(b / a for a, b in pairs))
                rows.append(
                    f"| {size.layers} x {size.width} | {size.batch} x {size.tokens} | {threads} "
                    f"| {1000 * statistics.median(a for a, _ in pairs):.1f} | {ratios[-1]:.2f} |"
                )
    with worker("cuda", 1) as checked:
        samples = checked("memory")

    print(f"PyTorch {torch.__version__}\n")
    print("| layers x width | tokens | threads | CPU, ms | checked / CPU |\n" + "|---" * 5 + "|")
    print(*rows, sep="\n")
    print(f"\nResident MiB after each {STEPS // 5} steps:", *(f"{x / 2**20:.2f}" for x in samples))
    return bool(max(ratios) <= MOST_SLOWDOWN and samples[-1] - samples[0] <= MOST_GROWTH)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(sys.argv[1])
    elif not main():
        sys.exit("A target is missed.")
