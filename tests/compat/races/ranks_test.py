"""Two processes on loopback."""

from pathlib import Path

import pytest
from conftest import TORCHRUN

HERE = Path(__file__).parent


def test_collectives_race_where_marked(check):
    script = HERE / "collectives.py"
    done = check(*TORCHRUN, script)
    assert (done.returncode, done.report["status"]) == (66, 0), done.stderr

    lines = script.read_text().splitlines()
    marked = [i for i, line in enumerate(lines, 1) if line.endswith("# racy")]
    races = done.report["races"]
    found = [(each["first"]["place"]["line"], each["second"]["place"]["line"]) for each in races]
    assert sorted(found) == list(zip(marked[::2], marked[1::2], strict=True))
    assert races[0]["fix"].startswith("call wait() on the collective's Work")


def test_mended_collectives_with_the_checker_inside_torchrun(python, tmp_path):
    checker = ("-m", "accrue_torch", "--json", "report.json")
    done = python(*TORCHRUN, *checker, HERE / "collectives.py", "--mended")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("accrue: no races") == 2
    assert sorted(each.name for each in tmp_path.iterdir()) == [
        "report.rank0.json",
        "report.rank1.json",
    ]


@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_stock_data_parallel_is_clean(check, kind):
    done = check(*TORCHRUN, HERE / "data_parallel.py", kind)
    assert (done.returncode, done.report["result"]) == (0, "clean"), done.stderr
