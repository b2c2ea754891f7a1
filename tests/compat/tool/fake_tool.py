"""Acts as micromamba, conda or pip, and logs each call to $FAKE_LOG.

$FAKE_INSTALL makes an install stop half-way: "fail" exits, "hang" waits for $FAKE_LOG.go to exist.
"""

import os
import sys
import time
from pathlib import Path

import mock_torch

CONDA_BUILDS = [
    "2.7.1-cpu_generic_h1_0",
    "2.10.0-cpu_generic_h1_0",
    "2.9.1-cpu_mkl_h1_100",
    "2.9.1-cpu_generic_h1_0",
    "2.9.0-cpu_generic_h1_0",
    "2.12.1-cpu_mkl_h1_100",
    "2.14.0-cuda129_mkl_h1_300",
]
REQUIREMENTS = {
    "2.9.1": [
        "nvidia-cuda-runtime-cu12==12.8",
        "nvidia-cudnn-cu12==9",
        "nvidia-cuda-cupti-cu12==12",
    ],
    "2.13.0": ['cuda-toolkit[cublas,cudart,cupti]==13.0; platform_system == "Linux"'],
}


def install(folder, version):
    assert not folder.exists(), "an earlier install was left behind"
    mock_torch.make(folder, version, symbols=None)
    if os.environ.get("FAKE_INSTALL") == "fail":
        sys.exit("connection reset")
    if os.environ.get("FAKE_INSTALL") == "hang":
        log = os.environ["FAKE_LOG"]
        Path(log + ".hanging").touch()
        while os.path.exists(log) and not os.path.exists(log + ".go"):
            time.sleep(0.01)
    mock_torch.make(folder, version)


def conda(name, words):
    prefix = Path(words[words.index("--prefix") + 1]) if words[0] == "create" else None
    if words[0] == "search":
        files = ", ".join(f'{{"fn": "{words[-1]}-{build}.conda"}}' for build in CONDA_BUILDS)
        print(f'{{"libtorch": [{files}]}}' if name == "conda" else f'{{"pkgs": [{files}]}}')
    else:
        package, version, _ = next(word for word in words if "torch=" in word).split("=")
        (mock_torch.make_environment if package == "pytorch" else install)(prefix, version)


def pip(words):
    if words[0] == "index":
        releases = "2.9.1+cpu" if "--index-url" in words else "2.13.0, 2.9.1, 2.9.0"
        print("Available versions:", releases + (", 2.1.2" if "--python-version" in words else ""))
        return
    target = Path(words[words.index("--target") + 1])
    for version in [word.split("==")[1] for word in words if word.startswith("torch==")]:
        install(target / "torch", version)
        lines = "".join(f"Requires-Dist: {each}\n" for each in REQUIREMENTS.get(version, []))
        mock_torch.write(target / f"torch-{version}.dist-info/METADATA", lines)
        return
    mock_torch.write(target / "nvidia/libcudart.so", "")


def main():
    name, words = Path(sys.argv[0]).name, sys.argv[1:]
    with open(os.environ["FAKE_LOG"], "a") as log:
        print(name, *words, sep="\t", file=log)
    if name == "pip":
        pip(words)
    else:
        conda(name, words)
