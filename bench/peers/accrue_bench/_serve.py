"""A Python worker's side of bench/worker/protocol.h. Import it before any library with threads."""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._cuda import Cuda

CHANNEL, ARENA = 3, 4
SIZE = struct.Struct("N")
PR_SET_PDEATHSIG = 1

THREADS = int(sys.argv[1])
# As in the other workers, each thread has a core of its own.
os.environ.setdefault("OMP_PROC_BIND", "spread" if THREADS > 1 else "false")
# A pool of compilers would go on starting up while steps are timed.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

Arguments = dict[str, str]
Jobs = list[tuple[Any, Arguments]]
"""A job has `simulated`, `check()`, `step()`, `seconds(steps)` and `first_step()`."""


def profile(job: Any, arguments: Arguments, name: str) -> list[object]:
    job.seconds(getattr(job, "warm_up", 1))
    cuda = Cuda(arguments) if arguments["cuda-library"] else None
    if cuda:
        cuda.call("accrue_bench_profile", name.encode())
    begin = time.monotonic()
    job.step()
    end = time.monotonic()
    if cuda:
        cuda.call("accrue_bench_profile", None)
    return [os.getpid(), begin, end]


def answer(request: list[str], make: Callable[[Arguments], Any], jobs: Jobs) -> list[object]:
    match request:
        case ["make" | "probe" as verb, *pairs]:
            arguments = dict(zip(pairs[::2], pairs[1::2], strict=True), verb=verb)
            job = make(arguments)
            if verb == "make":
                jobs.append((job, arguments))
                return [len(jobs) - 1, "simulated" if job.simulated else "real"]
            job.check()
        case ["check", number]:
            jobs[int(number)][0].check()
        case ["time", number, steps, warm_up]:
            job = jobs[int(number)][0]
            job.seconds(int(warm_up) * getattr(job, "warm_up", 1))
            return [job.seconds(int(steps))]
        case ["first-step" | "rehearse", number]:
            return list(jobs[int(number)][0].first_step())
        case ["profile", number, name]:
            return profile(*jobs[int(number)], name)
        case ["clear"]:
            jobs.clear()
            # The next case's shapes then get code of their own, whatever came before.
            if dynamo := sys.modules.get("torch._dynamo"):
                dynamo.reset()
        case _:
            raise ValueError(f"there is no request {request[0]!r}")
    return []


def describe(error: BaseException) -> list[object]:
    """One line, and the traceback from the first frame that is not the worker's own."""
    frames = error.__traceback__
    ours = str(Path(__file__).parents[1]), "<frozen "
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    line = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")
    if frames:
        line += f" ({Path(frames.tb_frame.f_code.co_filename).name}:{frames.tb_lineno})"
    return [line, "".join(traceback.format_exception(type(error), error, frames))]


def serve(make: Callable[[Arguments], Any], introduce: Callable[..., list[object]]) -> None:
    """`introduce` answers "describe" or "kernels"."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    jobs: Jobs = []
    with open(CHANNEL, "rb") as requests, open(CHANNEL, "wb", closefd=False) as replies:

        def read_size() -> int:
            return int(SIZE.unpack(requests.read(SIZE.size))[0])

        while requests.peek():
            request = [os.fsdecode(requests.read(read_size())) for _ in range(read_size())]
            try:
                if request[0] in ("describe", "kernels"):
                    reply = ["ok", *introduce(*request[1:])]
                else:
                    reply = ["ok", *answer(request, make, jobs)]
            except (Exception, SystemExit) as error:
                reply = ["wrong", *describe(error)]
            sys.stdout.flush()  # What a kernel printed would be lost when this process is killed.
            fields = [str(field).encode(errors="replace") for field in reply]
            replies.write(SIZE.pack(len(fields)) + b"".join(SIZE.pack(len(f)) + f for f in fields))
            replies.flush()
