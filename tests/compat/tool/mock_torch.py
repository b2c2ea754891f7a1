"""Writes folders that look like a PyTorch installation."""

import struct
import sys
import venv

STREAM = "const std::optional<c10::Stream>&"
FOUR = f"size_t pos, Variable&& var,\n {STREAM} producer, /* a, b */ {STREAM} consumer"
FIVE = FOUR + ", Node* fn"

ADD_FOUR = "_ZN5torch8autograd11InputBuffer3addEmON2at6TensorERKSt8optionalIN3c106StreamEESA_"
ADD_FIVE = ADD_FOUR + "PNS0_4NodeE"
NEW_ABI = "_ZN3c104warnERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_ABI = "_ZN3c104warnERKSs"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def elf(symbols):
    """An ELF file with nothing but a dynamic symbol table."""
    names, table = b"\0", b""
    for symbol in symbols:
        table += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, 0, 0)
        names += symbol.encode() + b"\0"
    header = b"\x7fELF\x02\x01\x01".ljust(40, b"\0") + struct.pack("<Q10xHHH", 64, 64, 2, 0)
    section = struct.Struct("<4xI16xQQI20x")
    sections = section.pack(11, 192, len(table), 1)
    sections += section.pack(3, 192 + len(table), len(names), 0)
    return header + sections + table + names


def make(
    root,
    version="2.9.1",
    parameters=FOUR,
    events=True,
    pointer="std::shared_ptr",
    standard=17,
    symbols=(ADD_FOUR, NEW_ABI),
    config="",
):
    """With `symbols=None` there is no library."""
    autograd = root / "include/torch/csrc/autograd"
    write(
        autograd / "input_buffer.h",
        "// Neither ready_events nor void add(int); counts in a comment.\n"
        f"struct InputBuffer {{\n TORCH_API void add(\n{parameters});\n"
        + ("std::vector<std::optional<c10::Event>> ready_events;\n};" if events else "};"),
    )
    write(autograd / "edge.h", f"Edge({pointer}<Node> function_);\n{pointer}<Node> function;")
    major, minor, patch = version.split("+")[0].split(".")
    write(
        root / "include/torch/csrc/api/include/torch/version.h",
        f"#define TORCH_VERSION_MAJOR {major}\n#define TORCH_VERSION_MINOR {minor}\n"
        f"#define TORCH_VERSION_PATCH {patch}\n",
    )
    write(root / "include/ATen/ATen.h", "#error C++17 or later compatible compiler is required")
    write(root / "share/cmake/Torch/TorchConfig.cmake", f"{config}\n CXX_STANDARD {standard}\n")
    if symbols is not None:
        write(root / "lib/libtorch_cpu.so", elf(symbols))
    return root


def packages_of(environment):
    return environment / "lib/python{}.{}/site-packages".format(*sys.version_info)


def make_package(folder, version):
    """A torch that Python can import and that pip counts as installed."""
    make(folder / "torch", version)
    write(folder / "torch/__init__.py", f"from . import _C\n__version__ = {version!r}\n")
    write(folder / "torch/_C.py", "")
    metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
    write(folder / f"torch-{version}.dist-info/METADATA", metadata)
    return folder


def make_environment(root, version="2.9.1"):
    """A real virtualenv with that package, and a pip that does nothing."""
    venv.create(root, symlinks=True)
    write(make_package(packages_of(root), version) / "pip/__main__.py", "")
    return root
