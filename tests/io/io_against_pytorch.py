"""Passes tensors and files both ways between accrue and PyTorch, in one process.

ACCRUE_BRIDGE names the library built from bridge.cpp.
"""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator

import safetensors.torch
import torch
from torch.multiprocessing.reductions import StorageWeakRef

BRIDGE = ctypes.PyDLL(os.environ["ACCRUE_BRIDGE"])
TYPES = ("bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
# A capsule keeps a pointer to its name, so these must stay alive.
FRESH = {"": b"dltensor", "_versioned": b"dltensor_versioned"}
USED = {"": b"used_dltensor", "_versioned": b"used_dltensor_versioned"}

ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object


def call(name: str, *arguments: object) -> None:
    function = BRIDGE[name]
    function.restype = ctypes.c_char_p
    if error := function(*(each.encode() if isinstance(each, str) else each for each in arguments)):
        raise RuntimeError(error.decode())


def give(tensor: torch.Tensor, kind: str = "") -> None:
    capsule = ctypes.py_object(tensor.__dlpack__(max_version=(1, 0) if kind else None))
    pointer = ctypes.pythonapi.PyCapsule_GetPointer(capsule, FRESH[kind])
    call("hold" + kind, ctypes.c_void_p(pointer))
    ctypes.pythonapi.PyCapsule_SetName(capsule, USED[kind])


def take(kind: str = "") -> torch.Tensor:
    pointer = ctypes.c_void_p()
    call("lend" + kind, ctypes.byref(pointer))
    return torch.from_dlpack(ctypes.pythonapi.PyCapsule_New(pointer, FRESH[kind], None))


def samples() -> Iterator[torch.Tensor]:
    for name in TYPES:
        whole = (torch.arange(24).reshape(4, 6) % 7 * 1.5).to(getattr(torch, name))
        yield from (
            whole,
            whole.t(),
            whole[1:, 1::2],
            whole[2].expand(3, 6),
            whole[1, 2],
            whole[:0],
        )


def assert_same(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def tied_model() -> torch.nn.Module:
    model = torch.nn.Module()
    model.layer = torch.nn.Linear(3, 2)
    model.tied = model.layer.weight
    model.register_buffer("input", torch.randn(4, 3))
    return model


class Exchange(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(0)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(call, "drop_held")
        self.theirs = folder.name + "/theirs.safetensors"
        self.ours = folder.name + "/ours.safetensors"

    def check_round_trips(self, kind: str) -> None:
        for source in samples():
            give(source, kind)
            back = take(kind)
            assert_same(back, source)
            if source.numel():
                self.assertEqual(back.data_ptr(), source.data_ptr())
                self.assertEqual(back.stride(), source.stride())

    def test_dlpack_round_trip_is_the_same_memory(self) -> None:
        self.check_round_trips("")

    def test_versioned_dlpack_round_trip_is_the_same_memory(self) -> None:
        try:
            self.check_round_trips("_versioned")
        except RuntimeError as error:
            if "build with DLPack 1" not in str(error):
                raise
            self.skipTest(str(error))

    def test_pytorch_sees_what_accrue_writes(self) -> None:
        whole = torch.ones(2, 3, dtype=torch.bfloat16)
        give(whole[:, 1])
        call("double_held")
        self.assertEqual(whole.tolist(), [[1, 2, 1], [1, 2, 1]])

    def test_memory_lives_until_its_last_user_is_gone(self) -> None:
        source = torch.ones(3)
        storage = StorageWeakRef(source.untyped_storage())
        give(source)
        back = take()
        del source
        call("drop_held")
        self.assertFalse(storage.expired())
        del back
        self.assertTrue(storage.expired())

    def test_another_type_is_refused(self) -> None:
        with self.assertRaisesRegex(RuntimeError, "from_dlpack: .* 16 bits"):
            give(torch.ones(3, dtype=torch.int16))

    def test_accrue_reads_what_python_saves(self) -> None:
        tensors = {f'é "{i}"': each.contiguous().clone() for i, each in enumerate(samples())}
        foreign = {"int16": torch.ones(3, dtype=torch.int16)}
        safetensors.torch.save_file(tensors | foreign, self.theirs)
        for name, expected in tensors.items():
            call("hold_from_file", self.theirs, name)
            assert_same(take(), expected)

    def test_python_reads_what_accrue_saves(self) -> None:
        for source in samples():
            give(source)
            call("save_held", self.ours, 'é "w"', "two\nlines")
            with safetensors.safe_open(self.ours, "pt") as file:
                assert_same(file.get_tensor('é "w"'), source)
                self.assertEqual(file.metadata(), {"note": "two\nlines"})

    def test_a_checkpoint_holds_the_state_that_pytorch_reaches(self) -> None:
        model = tied_model()
        safetensors.torch.save_model(model, self.theirs)
        call("train_three_steps", self.theirs, self.ours)

        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model.layer(model.input).pow(2).mean().backward()
            optimizer.step()

        loaded = tied_model()
        missing, unexpected = safetensors.torch.load_model(loaded, self.ours, strict=False)
        self.assertFalse(missing)
        self.assertTrue(all(name.startswith("accrue/") for name in unexpected))
        torch.testing.assert_close(loaded.state_dict(), model.state_dict())
        saved = safetensors.torch.load_file(self.ours)
        for name, parameter in model.named_parameters():
            for moment in ("exp_avg", "exp_avg_sq"):
                expected = optimizer.state[parameter][moment]
                torch.testing.assert_close(
                    saved[f"accrue/optimizer/state/{name}/{moment}"], expected
                )

    def convert_as_advised(self, loader: str, kind: str) -> None:
        """Runs the command in accrue's error on `theirs`, which `loader` then saves as `ours`."""
        with self.assertRaisesRegex(RuntimeError, kind) as refusal:
            call(loader, self.theirs, self.ours)
        words = {"python": sys.executable, "OLD": self.theirs, "NEW": self.ours}
        command = shlex.split(str(refusal.exception).splitlines()[-1])
        subprocess.run([words.get(word, word) for word in command], check=True)
        call(loader, self.ours, self.ours)

    def test_the_advised_conversion_gives_a_model_that_both_load(self) -> None:
        model = tied_model()
        for kind in ("TorchScript", "torch.save"):
            if kind == "TorchScript":
                torch.jit.save(torch.jit.script(model), self.theirs)
            else:
                torch.save(model.state_dict(), self.theirs)
            self.convert_as_advised("load_and_save_model", kind)
            loaded = tied_model()
            safetensors.torch.load_model(loaded, self.ours)
            torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)

    def test_the_advised_conversion_takes_tensors_and_the_format_before_zip(self) -> None:
        whole = torch.randn(2, 3, requires_grad=True)
        for saved, zipped in ((whole, True), ([whole, whole.t()], False)):
            torch.save(saved, self.theirs, _use_new_zipfile_serialization=zipped)
            self.convert_as_advised("load_and_save_list", "torch.save")
            loaded = safetensors.torch.load_file(self.ours)
            assert_same(loaded["0"], whole.detach())
            self.assertEqual(len(loaded), 1 if zipped else 2)
