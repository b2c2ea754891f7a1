"""Users' kernels in Python: with a borrower that is written here, and with PyTorch and NumPy."""

import os
import subprocess
import sys

from support import EXAMPLES, Program

# The least that a library does to take a tensor of DLPack 0.x.
BORROWER = """
import ctypes as c
from accrue_bench import kernel

class Tensor(c.Structure):
    _fields_ = [("data", c.c_void_p), ("device", c.c_int32 * 2), ("rank", c.c_int32),
                ("dtype", c.c_uint8 * 4), ("shape", c.POINTER(c.c_int64)),
                ("strides", c.POINTER(c.c_int64)), ("byte_offset", c.c_uint64)]

unwrap = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))

def borrow(array, stream=None):
    x = Tensor.from_address(unwrap(array.__dlpack__(stream=stream), b"dltensor"))
    assert (x.rank, list(x.dtype), x.byte_offset) == (1, [2, 32, 1, 0], 0)
    assert tuple(x.device) == array.__dlpack_device__()
    return x
"""

ON_CPU = f"""{BORROWER}
blas = c.CDLL("./axpy.so")

def axpy(total, term, drop=0):
    numbers = total.data, term.data, total.shape[0] - drop, term.strides[0]
    blas.axpy(*map(c.c_void_p, numbers))
"""
AXPY = """extern "C" void axpy(float* s, const float* t, long n, long stride) {
  for (long i = 0; i < n; ++i) s[i] += t[i * stride];
}"""

ON_CUDA = f"""{BORROWER}
cuda, blas = (c.CDLL(f"lib{{name}}.so") for name in ("cudart", "cublas"))
side, handle = c.c_void_p(), c.c_void_p()
assert cuda.cudaSetDevice(1) == blas.cublasCreate_v2(c.byref(handle)) == 0
assert cuda.cudaStreamCreateWithFlags(c.byref(side), 1) == 0

def enter(name, declared, used, most=1 << 40):
    @kernel(name, lambda array: borrow(array, declared), devices="cuda")
    def add(total, term):
        assert list(total.device) == [2, 1] and blas.cublasSetStream_v2(handle, used) == 0
        n, x, y, one = map(c.c_void_p, (min(total.shape[0], most), term.data, total.data, 1))
        scale = c.byref(c.c_float(1))
        assert blas.cublasAxpyEx_64(handle, n, scale, 0, x, 0, one, y, 0, one, 0) == 0

enter("default", 1, None)
enter("side", side.value, side)
enter("astray", 1, side)
enter("short", 1, None, most=1)
"""


class WithAxpy(Program):
    def kernels(self, text):
        """The flags for a file that has `text` after ON_CPU."""
        command = [os.environ["CXX"], "-O1", "-shared", "-fPIC", "-xc++", "-", "-o", "axpy.so"]
        subprocess.run(command, input=AXPY.encode(), cwd=self.root, check=True)
        return "--kernel", self.save("k.py", ON_CPU + text), "--pytorch", sys.executable


class Plain(WithAxpy):
    def test_a_kernel_joins_dense_strided_cold_and_list_cases(self):
        words = self.kernels(
            'kernel("any", borrow, strided=True)(axpy)\nkernel("dense", borrow)(axpy)'
        )
        dense, strided = self.measure("--size 1000 --offset 3 --stride 1 2", *words)
        self.assertEqual(strided["rows"].pop("dense")["note"], "it takes no stride")
        cases = [dense, strided, *self.measure("--size 1Mi --cache cold", *words)]
        cases += self.measure("--tensors 7 --size 128 --strategy each", *words)
        self.assert_statuses(cases, "measured")
        self.assertEqual({case["rows"]["any"]["role"] for case in cases}, {"user"})

    def test_a_wrong_kernel_is_reported_with_its_traceback_and_harms_no_other_row(self):
        words = self.kernels("""
import os, sys, time
def helper(): raise ValueError("no luck")
kernel("tail", borrow)(lambda s, t: axpy(s, t, drop=s.shape[0] % 8))
kernel("raises", borrow)(lambda s, t: helper())
kernel("exits", borrow)(lambda s, t: sys.exit(3))
kernel("crashes", borrow)(lambda s, t: os.abort())
kernel("hangs", borrow)(lambda s, t: time.sleep(999))

@kernel("aligned", borrow)
def aligned(s, t):
    assert t.data % 16 == 0, "a refusal"
    axpy(s, t)
""")
        flags = "--size 1024 --offset 0 1 --timeout 5"
        first, second = self.measure(flags, *words, status=1)
        for name, cause in {
            "tail": "size 1, offset 0: element 0",
            "raises": r"ValueError: no luck \(k.py:\d+\)",
            "exits": "SystemExit: 3",
            "crashes": "crashed: Aborted",
            "hangs": "--timeout",
        }.items():
            for case in first, second:
                self.assertRegex(case["rows"].pop(name)["note"], cause)
        self.assertIn("multiple of 4; at 2, AssertionError", second["rows"].pop("aligned")["note"])
        self.assert_statuses([first, second], "measured")
        self.assertEqual(self.errors.count("Traceback"), 2)
        self.assertRegex(self.errors, r'last\):\n  File ".*/k.py".*(\n.*)+ in helper\n')

    def test_a_bad_file_names_the_cause(self):
        mark = "from accrue_bench import kernel\nkernel('k', id, {})(id)"
        for text, cause in {
            "x = (": '(?s)k.py", line 1.*SyntaxError',
            "\nimport absent": "(?s)line 2.*No module named 'absent'.*--pytorch names another",
            "x = 1": "no function marked @accrue_bench.kernel",
            mark.format("types='i8'"): "'k.py'.*'i8'",
            mark.format("types=['f32']"): "types must be a string",
            mark.format("devices='tpu'"): "devices must be .* and is 'tpu'",
            mark.format("devices='cuda'"): "no kernel is for cpu",
        }.items():
            with self.subTest(text):
                words = "--kernel", self.save("k.py", text), "--pytorch", sys.executable
                self.assertRegex(self.bench(*words, status=2), cause)

    def test_the_python_is_the_one_named_or_remembered_or_else_python3(self):
        self.environment["PATH"] = str(self.root)
        for name in "python3", "other":
            script = f'#!/bin/sh\necho "using {name}" >&2\nexec "{sys.executable}" "$@"\n'
            (self.root / self.save(name, script)).chmod(0o755)
        self.save("beside.py", "from accrue_bench import kernel")
        self.save("k.py", "import beside\nbeside.kernel('k', id)(id)")
        for words, used in ([], "python3"), (["--pytorch", "./other"], "other"), ([], "other"):
            done = self.start("--kernel", "k.py", "--list", *words)
            self.assertEqual((done.returncode, done.stderr), (0, f"using {used}\n"))


class Pytorch(Program):
    def measure_file(self, flags, file, status=0):
        python = os.environ["ACCRUE_TEST_PYTHON"]
        return self.measure(flags, "--kernel", file, "--pytorch", python, status=status)

    def test_the_eager_example_is_right(self):
        cases = self.measure_file("--size 1000 --stride 1 2", EXAMPLES / "my_torch.py")
        self.assertEqual(sum("my torch" in case["rows"] for case in cases), 4)
        self.assert_statuses(cases, "measured")

    def test_the_compiled_example_is_right(self):
        cases = self.measure_file("--size 1000", EXAMPLES / "my_compiled.py")
        self.assertIn("my compiled", cases[0]["rows"])
        self.assert_statuses(cases, "measured")

    def test_numpy_may_write_to_its_sums(self):
        text = """import numpy as np
from accrue_bench import kernel
np.seterr(all="ignore")
kernel("k", np.from_dlpack, types="f16 f64+=f32", strided=True)(lambda s, t: np.add(s, t, out=s))
"""
        cases = self.measure_file("--size 1000", self.save("k.py", text))
        self.assertEqual(sum("k" in case["rows"] for case in cases), 2)
        self.assert_statuses(cases, "measured")

    def test_static_code_is_compiled_a_few_times_and_never_runs_eagerly(self):
        text = """import sys, torch
from accrue_bench import kernel

def backend(graph, inputs):
    print("compiled for", *{len(x) if isinstance(x, torch.Tensor) else "any" for x in inputs[:1]})
    return graph

@torch.compile(backend=backend, dynamic=False)
def add(total, term):
    assert torch.compiler.is_compiling()
    total.add_(term)

kernel("k", torch.from_dlpack)(lambda total, term: add(total[:], term[:]))
"""
        self.assert_statuses(self.measure_file("--size 1000", self.save("k.py", text)), "measured")
        self.assertLess(self.errors.count("compiled for"), 10)
        self.assertIn("compiled for 1000", self.errors)

    def test_compiling_in_a_sample_is_an_error(self):
        text = """import itertools, torch
from accrue_bench import kernel
add = torch.compile(lambda total, term, key: key + "" and total.add_(term), backend="eager")
calls = itertools.count()
kernel("k", torch.from_dlpack)(lambda s, t: add(s, t, str(len(s) == 1000 and next(calls))))
"""
        (case,) = self.measure_file("--size 1000", self.save("k.py", text), status=1)
        self.assertIn("recompile", case["rows"]["k"]["note"])
