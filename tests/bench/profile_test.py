"""`accrue bench --profile`: what a profiler would see."""

import os
import re
import subprocess
import sys
from pathlib import Path

from cuda_test import UnderStandIn
from kernels_test import RIGHT, source
from python_test import ON_CUDA, WithAxpy
from support import Program

CASE = "--profile", "--size", "1000", "--threads", "1", "--peers", "none"

# NVTX loads this as it would a profiler.
NVTX_TOOL = r"""
#include <nvtx3/nvToolsExt.h>
#include <cstdio>
nvtxRangeId_t start(const char* name) { return std::fprintf(stderr, "range %s\n", name); }
void end(nvtxRangeId_t) { std::fputs("range ends\n", stderr); }
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
  NvtxFunctionTable table;
  unsigned size;
  static_cast<const NvtxExportTableCallbacks*>(get(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(start);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
  return 1;
}
"""


class Cpu(WithAxpy):
    def test_each_row_takes_one_step_and_its_process_exits_by_itself(self):
        now = "timespec now; clock_gettime(CLOCK_MONOTONIC, &now);"
        log = 'if (n == 1000) std::printf("C++ %ld.%09ld\\n", now.tv_sec, now.tv_nsec);'
        leave = 'static int once = std::atexit([] { std::puts("C++ exits"); });'
        file = self.save("k.cpp", source([("C++", f"{now} {log} {leave} {RIGHT}")]))
        words = self.kernels("""
import atexit, time
atexit.register(print, "Python exits")
@kernel("Python", borrow)
def add(total, term):
    if total.shape[0] == 1000: print("Python", time.monotonic())
    axpy(total, term)
""")
        done = self.start(*CASE, "--kernel", file, *words)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("  accrue: one step in process", done.stdout)
        for row in r"C\+\+", "Python":
            begin, end = map(float, re.search(rf"{row}: .* at (.*),(.*)", done.stdout).groups())
            calls = [float(time) for time in re.findall(rf"{row} ([\d.]+)", done.stderr)]
            self.assertEqual([time for time in calls if begin <= time <= end], calls[-1:])
            self.assertGreater(len(calls), 1)
            self.assertRegex(done.stderr, f"{row} exits")

    def test_a_slow_step_has_no_time_limit_and_a_wrong_row_takes_none(self):
        slow = f"static int calls; if (n == 1000 && ++calls == 1) sleep(3); {RIGHT}"
        file = self.save("k.cpp", source([("slow", slow), ("idle", "")]))
        output = self.bench(*CASE, "--timeout", "2", "--kernel", file, status=1)
        self.assertRegex(output, "slow: one step.*\n  idle: WRONG: probed at size 1,")

    def test_it_takes_exactly_one_case_that_has_a_step(self):
        self.assertRegex(self.bench(*CASE, status=2), r"(?s)one case.*f32\+=f32 1K.*bf16\+=bf16 1K")
        self.assertIn("no step", self.bench("--profile", "--filter", "binary-size", status=2))


class Pytorch(Program):
    def test_its_rows_take_a_step(self):
        flags = "--profile --width 64 --tokens 8 --types f32 --threads 1 --filter attention.f32"
        python = os.environ["ACCRUE_TEST_PYTHON"]
        output = self.bench(*flags.split(), "--no-compile", "--pytorch", python)
        self.assertRegex(output, "PyTorch .*eager: one step")


class Cuda(UnderStandIn):
    def test_the_profiler_and_a_named_range_cover_one_step_of_each_row(self):
        include = Path(os.environ["ACCRUE_CUDA_INCLUDE"])
        if not (include / "nvtx3").exists():
            self.skipTest("this toolkit has no NVTX")
        tool = self.root / "tool.so"
        command = [os.environ["CXX"], f"-I{include}", "-shared", "-fPIC", "-xc++", "-", "-o", tool]
        subprocess.run(command, input=NVTX_TOOL.encode(), check=True)
        self.environment["NVTX_INJECTION64_PATH"] = str(tool)
        text = ON_CUDA.split('enter("side"')[0].replace(
            "scale =", "print('call', flush=True); scale ="
        )
        words = "--kernel", self.save("k.py", text), "--pytorch", sys.executable
        done = self.start(*CASE, "--device", "cuda:1", *words)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        captured = re.findall("(?s)profiler on\n(.*?)CUDA stand-in: profiler off", done.stderr)
        rows = {"accrue": "", "accrue add_": "", "default": "call\n", "copy": ""}
        case = "add cuda:1 f32+=f32 1K warm"
        self.assertEqual(
            captured, [f"range {case}: {by}\n{x}range ends\n" for by, x in rows.items()]
        )
