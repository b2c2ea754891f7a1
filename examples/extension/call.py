#!/usr/bin/env python3
"""Calls the extension: the library given, or else one built by torch.utils.cpp_extension."""

import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent

if len(sys.argv) > 1:
    torch.ops.load_library(sys.argv[1])
else:
    cpp_extension.load(
        name="sum_gradients",
        sources=[str(HERE / "sum_gradients.cpp")],
        extra_include_paths=[str(HERE.parent.parent / "compat/include")],
        is_python_module=False,
    )

total = torch.ops.example.sum_gradients([torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0])])
print(f"PyTorch {torch.__version__}: {total.tolist()}")
sys.exit(total.tolist() != [11.0, 22.0])
