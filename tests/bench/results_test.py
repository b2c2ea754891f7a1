"""`accrue bench compare` and `accrue bench report`, on results that are made up here."""

import json
import math
import random
import shutil
import subprocess
import unittest
from html.parser import HTMLParser
from pathlib import Path

import support

VERSION_1 = Path(__file__).parent / "data/version1.json"
BROWSER = shutil.which("chromium")


def row(samples, by="accrue", role="accrue", **fields):
    plain = {"status": "measured", "note": "", "bytes": 0, "error": None, "repeats": None}
    return {"by": by, "role": role, "samples": samples, **plain, **fields}


def case(*rows, name="work", unit="seconds"):
    return {"name": name, "suite": "add", "axes": {}, "unit": unit, "targets": [], "rows": [*rows]}


def run(*cases, **fields):
    return {**json.loads(VERSION_1.read_text()), "cases": [*cases], **fields}


def around(median):
    """Eleven samples within 0.5% of their median."""
    return [median * (1 + step / 1000) for step in range(-5, 6)]


def timed(ours, *controls, name="work"):
    others = [
        row(around(time), f"peer {i}", ("peer", "limit")[i % 2]) for i, time in enumerate(controls)
    ]
    return case(row(around(ours)), *others, name=name)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.rows, self.open = [], {}, [], ""
        self.feed(html)
        self.results = json.loads(self.texts["script"][0])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.texts.setdefault(tag, []).append("")
        self.open = tag
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(self.texts[tag][-1])
        self.open = ""

    def handle_data(self, text):
        if self.open:
            self.texts[self.open][-1] += text


class Program(support.Program):
    def compare(self, before, after, *words, status=0):
        """Each side is a run, or the only case of one."""
        files = [
            self.save(name, run(side) if "rows" in side else side)
            for name, side in (("a.json", before), ("b.json", after))
        ]
        return self.bench("compare", *files, *words, status=status)


class Times(Program):
    def test_a_slowdown_fails_and_its_reverse_is_an_improvement(self):
        output = self.compare(timed(2e-6), timed(2.5e-6), status=1)
        self.assertIn("Regressions:\n  work [accrue]: 2.00 us -> 2.50 us, +25.0%\n", output)
        output = self.compare(timed(2.5e-6), timed(2e-6))
        self.assertIn("Improvements:\n  work [accrue]: 2.50 us -> 2.00 us, -20.0%\n", output)

    def test_the_threshold_is_the_least_change(self):
        self.assertIn("and 1 unchanged", self.compare(timed(1), timed(1.04)))
        self.compare(timed(1), timed(1.04), "--threshold", "2.5%", status=1)
        self.compare(timed(1), timed(1.25), "--threshold", "30")
        for bad in ("nan", "-1", "5x", "%"):
            errors = self.compare(timed(1), timed(1), f"--threshold={bad}", status=2)
            self.assertIn(f"not '{bad}'", errors)

    def test_overlapping_samples_are_unsure(self):
        output = self.compare(case(row([1, 2, 3, 4, 5])), case(row([2, 3, 4, 5, 6])))
        self.assertIn("0 regressions, 1 unsure", output)

    def test_evidence_that_suffices_alone_does_not_among_many(self):
        # U = 90 of 100 gives p = 0.0014, which is under 0.05 but over 0.05 / 100.
        before, after = case(row([1] * 9 + [9])), case(row([2] * 10))
        self.compare(before, after, status=1)
        others = [timed(1, name=str(i)) for i in range(99)]
        self.assertIn("1 unsure", self.compare(run(before, *others), run(after, *others)))

    def test_a_few_samples_need_half_as_much_again(self):
        self.assertIn("1 unsure", self.compare(case(row([10])), case(row([14.9]))))
        self.compare(case(row([10])), case(row([15.1])), status=1)

    def test_a_size_or_count_needs_only_the_threshold(self):
        def sized(ours, peer, unit):
            return case(row([ours]), row([peer], "peer", "peer"), unit=unit)

        self.compare(sized(100, 1, "bytes"), sized(104, 1, "bytes"))
        self.compare(sized(100, 1, "bytes"), sized(106, 2, "bytes"), status=1)
        self.compare(sized(0, 1, "count"), sized(0, 1, "count"))
        self.assertIn(
            "0 -> 1\n", self.compare(sized(0, 1, "count"), sized(1, 1, "count"), status=1)
        )


class Drift(Program):
    def test_a_slower_machine_is_no_regression(self):
        output = self.compare(timed(1, 1, 1), timed(1.5, 1.5, 1.5), "--all")
        self.assertIn(
            "Unchanged:\n  work [accrue]: 1.00 s -> 1.50 s, +50.0% (machine +50.0%)", output
        )
        self.compare(timed(1, 1, 1), timed(1.65, 1.5, 1.5), status=1)

    def test_controls_alone_make_no_regression(self):
        self.assertIn("0 improvements", self.compare(timed(1, 1, 1), timed(1, 3, 3)))
        self.assertIn("1 unsure", self.compare(timed(1, 1, 1), timed(1, 0.5, 0.5)))

    def test_a_case_uses_its_own_controls_or_else_the_runs(self):
        def three(slow, controlled, bare):
            slowed = [timed(slow, slow, name=name) for name in "ab"]
            return run(*slowed, timed(controlled, 1, name="c"), timed(bare, name="d"))

        self.compare(three(1, 1, 1), three(2, 1, 2))
        self.assertIn("Regressions:\n  c ", self.compare(three(1, 1, 1), three(2, 2, 2), status=1))

    def test_a_peer_with_a_new_version_is_no_control(self):
        before = run(timed(1, 1), peers={"peer": "1"})
        output = self.compare(before, run(timed(2, 2), peers={"peer": "2"}), status=1)
        self.assertIn("peer: '1' -> '2'", output)

    def test_one_regression_is_found_among_hundreds_of_noisy_rows(self):
        def noisy(seed):
            noise = random.Random(seed).lognormvariate

            def noisy_row(machine, *names):
                level = machine * noise(0, 0.04)
                return row([level * noise(0, 0.01) for _ in range(7)], *names)

            cases = []
            for index in range(200):
                machine = noise(0, 0.2)
                controls = [noisy_row(machine, name, name) for name in ("peer", "limit")]
                cases.append(case(noisy_row(machine), *controls, name=f"case {index}"))
            return run(*cases)

        # Between runs, each row strays by about 6%, which is more than the threshold.
        before, after = noisy(1), noisy(2)
        planted = after["cases"][77]["rows"][0]
        planted["samples"] = [3 * sample for sample in planted["samples"]]
        output = self.compare(before, after, status=1)
        self.assertIn("Regressions:\n  case 77 ", output)
        self.assertIn("\n1 regression,", output)
        self.assertIn("more, with --all", output)


class Faults(Program):
    def test_a_row_that_became_wrong(self):
        wrong = case(row([], status="wrong", note="4,\x1b not 5"))
        for before in (timed(1), case(row([], status="simulated")), timed(1, name="other")):
            self.assertIn("now wrong: 4,? not 5", self.compare(before, wrong, status=1))

    def test_an_error_that_grew(self):
        def erring(error, repeats=True):
            return case(row([1], error=error, repeats=repeats))

        self.compare(erring(0), erring(0))
        self.compare(erring(1e-3), erring(1.04e-3))
        self.compare(erring(1e-3), erring(1.06e-3), status=1)
        self.assertIn("grew from 0 to 1.00e-09", self.compare(erring(0), erring(1e-9), status=1))
        self.compare(erring(1e-3, False), erring(1.9e-3, False))
        self.compare(erring(1e-3, False), erring(2.1e-3, False), status=1)
        self.assertIn("no longer repeat", self.compare(erring(0), erring(0, False), status=1))

    def test_what_differs_is_named(self):
        def users(*rows, unit="seconds"):
            return case(*(row([1], by, "user") for by in rows), name="users", unit=unit)

        before = run(timed(1), users("gone", "kept"), timed(1, name="gpu"), timed(1, name="old"))
        skipped = case(row([], status="skipped", note="no memory"), name="gpu")
        after = run(timed(1), users("kept", "added", unit="bytes"), skipped, timed(1, name="new"))
        output = self.compare(before, {**after, "complete": False, "hardware": {"cpu": "Other"}})
        for text in (
            "cpu: 'Example' -> 'Other'",
            "cores: '2' -> none",
            "'b.json' is incomplete",
            "Only in 'a.json':\n  old\n",
            "Only in 'b.json':\n  new\n",
            "users [gone]: only in the first run",
            "users [added]: only in the second run",
            "users [kept]: was in seconds, now in bytes",
            "gpu [accrue]: was measured, now skipped: no memory",
        ):
            self.assertIn(text, output)

    def test_nothing_in_common_is_an_error(self):
        for after in (timed(1, name="other"), run(), case(row([], status="skipped"))):
            self.assertIn("cannot compare 'a.json'", self.compare(timed(1), after, status=2))


class Files(Program):
    def test_windows_files_open(self):
        data = b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b"\r\n")
        output = self.bench("compare", VERSION_1, self.save("b.json", data))
        self.assertEqual(output, self.bench("compare", VERSION_1, VERSION_1))

    def test_a_bad_file_is_named_with_the_place_and_the_cause(self):
        good = json.dumps(run(case(row([7.5]))))
        unnamed = run(case(row([1])))
        del unnamed["cases"][0]["rows"][0]["by"]
        sample = ".cases[0].rows[0].samples"
        for content, cause in (
            (b"", "it is empty"),
            (good[: good.index("7.5")].encode(), f"it is cut short at {sample}[0]"),
            (good.encode("utf-16"), "it is UTF-16"),
            (good.encode("utf-16-be"), "it is UTF-16"),
            (b"case,suite\n", "it is not JSON: parse error at line 1"),
            (2 * good.encode(), "it is not JSON"),
            (b'{"a": "\xff"}', "ill-formed UTF-8"),
            (b"[" * 100_000, "nested too deeply"),
            ([], "it is not from `accrue bench`"),
            ({"context": {}, "benchmarks": []}, "it is not from `accrue bench`"),
            (run(format_version=2), ".format_version is 2, and this accrue reads up to 1"),
            (run(format_version=0.5), ".format_version is 0.5, not a whole number"),
            (run(hardware={"cores": 2}), ".hardware.cores is 2, not a string"),
            (unnamed, ".cases[0].rows[0].by is missing"),
            (run(case(row([1], role="boss"))), '.role is "boss", not one of accrue, variant'),
            (run(case(row([1, "2"]))), f'{sample}[1] is "2", not a number'),
            (run(case(row([1, math.nan]))), f"{sample}[1] is NaN or infinite"),
            (run(case(row([-math.inf]))), f"{sample}[0] is NaN or infinite"),
            (good.replace("7.5", "1e999").encode(), f"{sample}[0] is out of range"),
            (run(case(row([-1]))), "row 'accrue' of case 'work' has -1 in samples"),
            (run(case(row([]))), "is measured but has 0 samples"),
            (run(case(row([1], status="simulated"))), "is simulated but has 1 sample"),
            (run(case(), case()), "case 'work' appears twice"),
            (run(case(row([1]), row([2]))), "row 'accrue' of case 'work' appears twice"),
            (good.replace('"note"', '"samples"').encode(), f"{sample} appears twice"),
        ):
            with self.subTest(cause):
                errors = self.bench("report", self.save("bad.json", content), status=2)
                self.assertIn("cannot read 'bad.json': ", errors)
                self.assertIn(cause, errors)
        self.assertIn("'none.json': No such file", self.bench("report", "none.json", status=2))
        self.assertIn("it is a folder", self.bench("report", ".", status=2))


class Report(Program):
    def report(self, results):
        done = self.start("report", self.save("run.json", results))
        if "built without Chart.js" in done.stderr:
            self.skipTest(done.stderr)
        self.assertEqual((done.returncode, done.stdout), (0, "Wrote run.html\n"), done.stderr)
        return (self.root / "run.html").read_text(encoding="utf-8")

    def test_version_1_is_read_in_full(self):
        page = Page(self.report(VERSION_1.read_bytes()))
        self.assertEqual(page.results, json.loads(VERSION_1.read_text()))

    def test_the_tables(self):
        rows = Page(self.report(VERSION_1.read_bytes())).rows
        # 3 MiB in 100 us, against a copy of 2 MiB in 50 us.
        ours = ["accrue", "accrue", "100 us", "10.0%", "3", "31.5", "75.0%", "", "", ""]
        peer = ["Eigen", "peer", "80.0 us", "10.0%", "3", "39.3", "93.8%", "0.80x", "", ""]
        missed = ["add f32+=f32 1Mi cpu", "never behind", "0.80x"]
        wrong = ["add f32+=f32 1Mi cpu", "mine", "element 3 is 4, not 5"]
        for expected in (ours, peer, missed, wrong, ["ggml", "Install it."], ["cpu", "Example"]):
            self.assertIn(expected, rows)
        self.assertNotIn(["add f32+=f32 1Ki cpu", "never behind", "2.00x"], rows)

    def test_the_page_needs_no_other_file(self):
        html = self.report(VERSION_1.read_bytes())
        self.assertIn("Chart.js Contributors\n * Released under the MIT License", html)
        self.assertEqual([tag for tag in Page(html).tags if {"src", "href"} & set(tag[1])], [])

    def test_names_stay_text(self):
        def named(name):
            work = case(row([1]), row([2], name, "user"), row([], "k", status="wrong", note=name))
            work.update(name=name, targets=[{"text": name, "found": name, "met": False}])
            facts = {key: {name: name} for key in ("hardware", "build", "peers", "missing")}
            return run(work, version=name, commit=name, date=name, flags=[name], **facts)

        name = "</script></title><!--<img src=x> &amp; \"'{{rows}}\né"
        page = Page(self.report(named(name)))
        self.assertEqual(page.tags, Page(self.report(named("plain"))).tags)
        self.assertIn([name] * 3, page.rows)
        self.assertEqual(page.results["cases"][0]["rows"][1]["by"], name)

    def test_where_the_page_goes(self):
        html = self.report(run(timed(1), complete=False))
        self.assertIn("This run is incomplete", html)
        self.assertEqual(self.bench("report", "run.json", "-o", "/dev/stdout"), html)
        errors = self.bench("report", "run.json", "-o", "./run.json", status=2)
        self.assertIn("it holds the results", errors)

    @unittest.skipUnless(BROWSER, "chromium is not installed")
    def test_a_browser_draws_the_plots(self):
        self.report(VERSION_1.read_bytes())
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        flags += ["--enable-logging=stderr", f"--user-data-dir={self.root / 'profile'}"]
        command = [BROWSER, *flags, (self.root / "run.html").as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        self.assertNotIn("CONSOLE", done.stderr)
        self.assertEqual(
            Page(done.stdout).texts["figcaption"],
            [
                "add f32+=f32 cpu",
                "add",
                *(f"precision bf16: error by {x}" for x in ("time", "count")),
            ],
        )
