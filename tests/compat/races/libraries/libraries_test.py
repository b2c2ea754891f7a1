"""The checker's verdicts on real libraries. These need requirements.txt, and a package index."""

import json
import os
from pathlib import Path

import pytest
from conftest import TORCHRUN

HERE = Path(__file__).parent


@pytest.fixture
def zero(python, check, tmp_path):
    def run(release):
        done = python(
            *("-m", "pip", "install", "--no-deps", "--target=packages", f"deepspeed=={release}"),
            environment={"DS_BUILD_OPS": "0", "DS_ACCELERATOR": "cpu"},
        )
        assert done.returncode == 0, done.stderr
        path = os.pathsep.join([str(tmp_path / "packages"), os.environ.get("PYTHONPATH", "")])
        return check(*TORCHRUN, HERE / "zero.py", environment={"PYTHONPATH": path})

    return run


def test_deepspeed_reduces_a_bucket_before_it_is_filled(zero):
    """https://github.com/deepspeedai/DeepSpeed/issues/8061"""
    done = zero("0.19.1")
    assert (done.returncode, done.report["status"]) == (66, 0), done.stderr
    (race,) = done.report["races"]
    assert (race["first"]["operator"], race["second"]["operator"]) == ("aten::copy_", "aten::div_")
    assert race["second"]["place"]["function"] == "average_tensor"


def test_deepspeed_with_its_fix_is_clean(zero):
    done = zero("0.19.3")
    assert done.report["result"] == "clean", done.stderr


def test_each_wait_of_fsdps_is_reported_if_dropped_or_is_redundant(check, tmp_path):
    done = check(*TORCHRUN, HERE / "fsdp_waits.py")
    assert done.report["status"] == 0, done.stderr
    verdicts = json.loads((tmp_path / "waits.json").read_text())
    assert set(verdicts.values()) == {"reported", "redundant"}, verdicts
    assert len(verdicts) >= 12


def test_trainer_on_one_device_has_the_cpus_loss(python, check):
    plain = python(HERE / "trainer.py", "--cpu")
    done = check(HERE / "trainer.py", environment={"CUDA_VISIBLE_DEVICES": "0"})
    assert done.report["result"] == "clean", done.stderr
    ours, theirs = (float(each.stdout.split()[-1]) for each in (done, plain))
    assert ours == pytest.approx(theirs, rel=1e-6)


@pytest.mark.parametrize("launcher", [(), TORCHRUN], ids=["DataParallel", "torchrun"])
def test_trainer_on_several_devices_is_clean(check, launcher):
    done = check(*launcher, HERE / "trainer.py", "--bf16")
    assert done.report["result"] == "clean", done.stderr
