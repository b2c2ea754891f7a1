"""Each program of pairs.py races at the lines that it marks, and not at all once mended."""

import inspect

import pytest
from pairs import PAIRS

each_pair = pytest.mark.parametrize("program", PAIRS, ids=lambda each: each.__name__)


@each_pair
def test_racing(program, watch):
    program(mended=False)
    races = watch.races()

    lines, first = inspect.getsourcelines(program)
    marked = {("pairs.py", first + i) for i, line in enumerate(lines) if "# racy" in line}
    if hasattr(program, "also_at"):
        marked.add((program.also_at, 1))
    places = [race[side]["place"] for race in races for side in ("first", "second")]
    assert {(each["file"].split("/")[-1], each["line"]) for each in places} == marked
    assert [race["kind"] for race in races] == [program.kind]


@each_pair
def test_mended(program, watch):
    program(mended=True)
    assert watch.races() == []
