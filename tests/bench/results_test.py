"""`accrue bench compare` and `accrue bench report`, on results that are made up here."""

import json
import math
import random
import shlex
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


def contest(mine, name="work"):
    """The user's kernel beside accrue at 4 s, peers at 2.5 s and 8 s, and a limit at 2 s."""
    times = {"accrue": 4, "mine": mine, "fast": 2.5, "slow": 8, "copy": 2}
    roles = {"accrue": "accrue", "mine": "user", "copy": "limit"}
    rows = (row(around(time), by, roles.get(by, "peer"), bytes=12) for by, time in times.items())
    return case(*rows, name=name)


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
        self.assertIn("regressed\n  work [accrue]: 2.00 us -> 2.50 us, +25.0% (+24.", output)
        output = self.compare(timed(2.5e-6), timed(2e-6))
        self.assertIn("improved\n  work [accrue]: 2.50 us -> 2.00 us, -20.0%", output)

    def test_the_threshold_is_the_least_change(self):
        self.assertIn("All rows: 1 unchanged.", self.compare(timed(1), timed(1.04)))
        self.compare(timed(1), timed(1.04), "--threshold", "2.5%", status=1)
        self.compare(timed(1), timed(1.25), "--threshold", "30")
        for bad in ("nan", "-1", "5x", "%"):
            errors = self.compare(timed(1), timed(1), f"--threshold={bad}", status=2)
            self.assertIn(f"not '{bad}'", errors)

    def test_a_slowdown_under_heavy_noise_is_inconclusive(self):
        def noisy(seed, slowdown):
            noise = random.Random(seed).lognormvariate

            def rows():
                yield row([slowdown * noise(0, 1) for _ in range(9)], "mine", "user")
                yield from (row([noise(0, 1) for _ in range(9)], by, "peer") for by in "ab")

            return run(*(case(*rows(), name=f"case {index}") for index in range(12)))

        output = self.compare(noisy(1, 1), noisy(2, 20), status=3)
        self.assertIn("Inconclusive, at a threshold of 5.0%", output)
        self.assertIn("Your kernel 'mine': 12 inconclusive.", output)
        self.assertIn("and 2 more, with --all", output)

    def test_equal_medians_do_not_pass_unless_a_slowdown_is_ruled_out(self):
        # Each is stable, and together they leave 5.7% either way.
        loose = case(row([0.96, 0.98, 1, 1.02, 1.04]))
        self.compare(loose, loose)
        self.compare(loose, loose, "--threshold", "2", status=3)

    def test_too_few_samples_are_inconclusive(self):
        for after in 1, 20:
            output = self.compare(case(row([1] * 4)), case(row([after] * 4)), status=3)
            self.assertIn("too few samples", output)

    def test_a_regression_outranks_doubt(self):
        unsure = case(row([1]), name="unsure")
        self.compare(run(timed(1), unsure), run(timed(2), unsure, complete=False), status=1)

    def test_a_size_or_count_needs_only_the_threshold(self):
        def sized(ours, peer, unit):
            return case(row([ours]), row([peer], "peer", "peer"), unit=unit)

        self.compare(sized(100, 1, "bytes"), sized(104, 1, "bytes"))
        self.compare(sized(100, 1, "bytes"), sized(106, 2, "bytes"), status=1)
        self.compare(sized(0, 1, "count"), sized(0, 1, "count"))
        self.compare(sized(1, 1, "count"), sized(0, 1, "count"))
        self.assertIn(
            "0 -> 1\n", self.compare(sized(0, 1, "count"), sized(1, 1, "count"), status=1)
        )


class Drift(Program):
    def test_a_slightly_slower_machine_is_allowed_for(self):
        self.assertIn("1 unchanged", self.compare(timed(1, 1, 1), timed(*[1.08] * 3)))
        self.compare(timed(1, 1, 1), timed(1.3, 1.08, 1.08), status=1)

    def test_controls_that_cannot_be_trusted_pass_nothing(self):
        wandering = case(row(around(1)), row([1, 2, 3, 4, 5], "peer 0", "peer"))
        for name, before, after in (
            ("far slower", timed(1, 1, 1), timed(2, 2, 2)),
            ("faster, and the row is not", timed(1, 1, 1), timed(1, 0.9, 0.9)),
            ("slow at first, the row more so", timed(1.3, 1.17, 1.17), timed(1.1, 1, 1)),
            ("disagreeing", timed(1, 1, 1), timed(1, 0.94, 1.06)),
            ("one dissenting", timed(1, 1, 1), timed(1.06, 1.0, 1.03)),
            ("only one", timed(1, 1), timed(1.07, 1.07)),
            ("not stable", wandering, wandering),
        ):
            with self.subTest(name):
                self.compare(before, after, status=3)

    def test_the_same_accrue_is_a_control_for_a_users_kernel(self):
        def on(machine, mine=1, commit="abc"):
            rows = (
                row(around(machine), bytes=12),
                row(around(machine * mine), "mine", "user", bytes=12),
                row(around(machine), "bare loop", "limit", bytes=12),
                row(around(1), "copy", "limit", bytes=8),
            )
            return run(case(*rows), commit=commit)

        self.assertIn("All rows: 1 unchanged.", self.compare(on(1), on(1.08)))
        # A machine that has become faster hides no slowdown.
        self.compare(on(1.12), on(1, mine=1.1), status=3)
        for first, second in ("abc", "def"), ("", ""), ("abc-dirty", "abc-dirty"):
            output = self.compare(on(1, commit=first), on(1, commit=second))
            self.assertIn("All rows: 2 unchanged.", output)

    def test_slower_controls_make_no_improvement(self):
        self.assertIn("All rows: 1 no slower.", self.compare(timed(1, 1, 1), timed(1, 1.5, 1.5)))

    def test_a_case_with_no_control_is_as_unsure_as_the_rest_of_the_run(self):
        def two(machine, bare):
            return run(timed(machine, machine, machine), timed(bare, name="bare"))

        self.compare(two(1, 1), two(1, 1))
        self.compare(two(1, 1), two(1, 1.15), status=1)
        for bare in 1, 1.15:
            output = self.compare(two(1, 1), two(1.15, bare), status=3)
            self.assertIn("\n  bare ", output)

    def test_a_peer_with_a_new_version_is_no_control(self):
        before = run(timed(1, 1), peers={"peer": "1"})
        output = self.compare(before, run(timed(2, 2), peers={"peer": "2"}), status=1)
        self.assertIn("peer: '1' -> '2'", output)

    def test_one_regression_is_found_among_hundreds_of_drifting_rows(self):
        def noisy(seed):
            noise = random.Random(seed).lognormvariate

            def noisy_row(machine, *names):
                level = machine * noise(0, 0.04)
                return row([level * noise(0, 0.01) for _ in range(9)], *names)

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
        self.assertIn("regressed\n  case 77 ", output)
        self.assertIn("All rows: 1 regressed,", output)


class Faults(Program):
    def test_a_row_that_became_wrong(self):
        wrong = case(row([], status="wrong", note="4,\x1b not 5"))
        for before in (timed(1), case(row([], status="simulated")), timed(1, name="other")):
            self.assertIn("now wrong: 4,? not 5", self.compare(before, wrong, status=1))

    def test_an_error_that_grew(self):
        def erring(error, repeats=True):
            return case(row(around(1), error=error, repeats=repeats))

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
        after |= {"complete": False, "hardware": {"cpu": "Other"}}
        output = self.compare(before, after, status=3)
        for text in (
            "cpu: 'Example' -> 'Other'",
            "cores: '2' -> none",
            "'b.json' is incomplete",
            "Only in 'a.json'\n  old\n",
            "Only in 'b.json'\n  new\n",
            "users [gone]: only in the first run",
            "users [added]: only in the second run",
            "users [kept]: was in seconds, now in bytes",
            "gpu [accrue]: was measured, now skipped: no memory",
        ):
            self.assertIn(text, output)

    def test_nothing_in_common_is_an_error(self):
        for after in timed(1, name="other"), run():
            self.assertIn("has a result in both", self.compare(timed(1), after, status=2))

    def test_what_could_not_be_compared_does_not_pass_on_the_strength_of_other_rows(self):
        def beside(samples, by="mine", **fields):
            return case(row(around(1)), row(samples, by, "user", **fields))

        good, wrong = beside(around(1)), beside([], status="wrong")
        self.compare(good, good)
        self.compare(timed(1), good)
        for name, before, after in (
            ("renamed", good, beside(around(20), "mine 2")),
            ("skipped", good, beside([], status="skipped")),
            ("still wrong", wrong, wrong),
            ("stopped", good, run(good, complete=False)),
            ("stopped before", run(good, complete=False), good),
        ):
            with self.subTest(name):
                self.compare(before, after, status=3)

    def test_a_kernel_that_is_wrong_elsewhere_has_not_improved(self):
        wrong = case(row([], "mine", "user", status="wrong"), name="odd")
        before, after = (run(case(row(around(t), "mine", "user")), wrong) for t in (2, 1))
        self.assertIn("work [mine]: wrong in 'odd'", self.compare(before, after, status=3))


class Files(Program):
    def test_windows_files_open(self):
        data = b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b"\r\n")
        output = self.bench("compare", VERSION_1, self.save("b.json", data), status=3)
        self.assertEqual(output, self.bench("compare", VERSION_1, VERSION_1, status=3))

    def test_a_bad_file_is_named_with_the_place_and_the_cause(self):
        good = json.dumps(run(case(row([7.5]))))
        unnamed = run(case(row([1])))
        del unnamed["cases"][0]["rows"][0]["by"]
        sample = ".cases[0].rows[0].samples"
        for content, cause in (
            (b"", "unexpected end of input"),
            (good[: good.index("7.5")].encode(), "unexpected end of input"),
            (good.encode("utf-16"), "as JSON in UTF-8"),
            (good.encode("utf-16-be"), "as JSON in UTF-8"),
            (b"case,suite\n", "JSON in UTF-8: parse error at line 1"),
            (2 * good.encode(), "expected end of input"),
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
            (run(case(row([1, math.nan]))), "invalid literal"),
            (run(case(row([-math.inf]))), "invalid number"),
            (good.replace("7.5", "1e999").encode(), "number overflow parsing '1e999'"),
            (run(case(row([-1]))), "row 'accrue' of case 'work' has -1 in samples"),
            (run(case(row([]))), "is measured but has 0 samples"),
            (run(case(row([1], status="simulated"))), "is simulated but has 1 sample"),
            (run(case(), case()), "case 'work' appears twice"),
            (run(case(row([1]), row([2]))), "row 'accrue' of case 'work' appears twice"),
            (good.replace('"note"', '"samples"').encode(), 'the key "samples" appears twice'),
        ):
            with self.subTest(cause):
                errors = self.bench("report", self.save("bad.json", content), status=2)
                self.assertIn("cannot read 'bad.json': ", errors)
                self.assertIn(cause, errors)
        self.assertIn("'none.json': No such file", self.bench("report", "none.json", status=2))
        self.assertIn("it is a folder", self.bench("report", ".", status=2))


class Report(Program):
    def report(self, results, *words, before=None):
        files = [self.save("old.json", before)] if before else []
        done = self.start("report", *files, self.save("run.json", results), *words)
        if "built without Chart.js" in done.stderr:
            self.skipTest(done.stderr)
        self.assertEqual((done.returncode, done.stdout), (0, "Wrote run.html\n"), done.stderr)
        return (self.root / "run.html").read_text(encoding="utf-8")

    def test_version_1_is_read_in_full(self):
        def without_new_keys(found, old):
            if isinstance(old, dict):
                return {key: without_new_keys(found[key], old[key]) for key in old}
            if isinstance(old, list):
                return [without_new_keys(*pair) for pair in zip(found, old, strict=True)]
            return found

        old = json.loads(VERSION_1.read_text())
        page = Page(self.report(VERSION_1.read_bytes()))
        self.assertEqual(without_new_keys(page.results, old), old)

    def test_the_tables(self):
        rows = Page(self.report(VERSION_1.read_bytes())).rows
        # 3 MiB in 100 us, against a copy of 2 MiB in 50 us.
        ours = ["accrue", "accrue", "~100 us", "", "3", "~31.5", "~75.0%", "", "too few samples"]
        peer = ["Eigen", "peer", "~80.0 us", "", "3", "~39.3", "~93.8%", "~0.80x", ours[-1]]
        missed = ["add f32+=f32 1Mi cpu", "never behind", "0.80x"]
        wrong = ["add f32+=f32 1Mi cpu", "mine", "element 3 is 4, not 5"]
        for expected in (ours, peer, missed, wrong, ["ggml", "Install it."], ["cpu", "Example"]):
            self.assertIn(expected, rows)
        self.assertNotIn(["add f32+=f32 1Ki cpu", "never behind", "2.00x"], rows)

    def test_the_summary_is_of_the_users_kernel(self):
        wandering = contest(1, name="noisy")
        wandering["rows"][1]["samples"] = list(range(1, 12))
        page = Page(self.report(run(contest(2, name="a"), contest(4), wandering)))
        self.assertEqual(page.texts["b"], ["Your kernel 'mine', measured in 3 cases"])
        self.assertEqual(
            page.texts["li"],
            [
                "against accrue: 0.50x to 1.00x its time;"
                " ahead in 1, within noise in 1, not stable in 1",
                "against the best peer: 0.80x to 1.60x its time;"
                " ahead in 1, behind in 1, not stable in 1",
                "against the limit: 50.0% to 100.0% of its bandwidth;"
                " reached it in 1, short of it in 1, not stable in 1",
            ],
        )

    def test_with_no_kernel_of_the_users_the_summary_is_of_accrue(self):
        page = Page(self.report(run(timed(2, 1))))
        self.assertEqual(page.texts["b"], ["accrue, measured in 1 case"])
        self.assertEqual(page.texts["li"], ["against the best peer: 2.00x its time; behind in 1"])

    def test_a_peer_that_is_not_stable_and_might_be_the_best_leaves_no_verdict(self):
        work = timed(1, 2)
        work["rows"].append(row([0.5, 3, 3, 3, 3], "other", "peer"))
        lines = Page(self.report(run(work))).texts["li"]
        self.assertEqual(lines, ["against the best peer: not stable in 1"])

    def test_a_kernel_that_is_wrong_anywhere_wins_nowhere(self):
        wrong = case(row([], "mine", "user", status="wrong", note="4, not 5"), name="odd")
        page = Page(self.report(run(contest(0.1), wrong)))
        self.assertEqual(page.texts["b"], ["Your kernel 'mine' is WRONG, so it is not ranked"])
        self.assertIsNone(page.results["cases"][0]["rows"][1]["figures"])
        self.assertIn("WRONG, so not timed: right here, but not in 'odd'", page.texts["td"])
        # Nor does its speed put the limit in doubt.
        self.assertIn("50.0%", page.texts["td"])

    def test_a_limit_that_is_far_exceeded_is_no_limit(self):
        page = Page(self.report(run(contest(0.8))))
        self.assertIn("against the limit: no limit known in 1", page.texts["li"])
        self.assertIn("no limit is known here: 'mine' outran 'copy'", page.rows[-1][0])
        self.assertEqual({cells[6] for cells in page.rows[-6:-1]}, {""})

    def test_says_how_many_samples_were_left_out(self):
        page = Page(self.report(run({**contest(2), "left_out": 0.25})))
        self.assertIn("25.0% of the samples are left out", page.rows[-1][0])

    def test_the_baseline_is_what_ratios_are_to(self):
        def ratios(*words, **fields):
            rows = Page(self.report(run(contest(2), **fields), *words)).rows
            return [cells[7] for cells in rows[-5:]]

        self.assertEqual(ratios(), ["", "0.50x", "0.62x", "2.00x", ""])
        self.assertEqual(ratios("--baseline", "mine"), ["2.00x", "", "1.25x", "4.00x", ""])
        self.assertEqual(ratios(baseline="mine"), ratios("--baseline", "mine"))
        errors = self.bench("report", "run.json", "--baseline", "Mine", status=2)
        self.assertIn("'Mine' names no row; the rows are 'accrue', 'copy', 'fast', 'mine'", errors)

    def test_sizes_count_elements_of_the_sum(self):
        cases = [
            {**timed(1, name=types), "axes": {"size": "4096", "types": types}}
            for types in ("f64+=f16", "f32+=bf16", "bf16+=f32", "f16")
        ]
        found = Page(self.report(run(*cases))).results["cases"]
        self.assertEqual([work["elements"] for work in found], [512, 1024, 2048, 2048])

    def test_two_files_give_what_changed(self):
        page = Page(self.report(run(contest(3)), before=run(contest(2), commit="other")))
        self.assertIn("Regression, at a threshold of 5.0%", page.texts["b"])
        verdicts = [cells[:3] for cells in page.rows[1:3]]
        self.assertEqual(verdicts, [["work", "mine", "regressed"], ["work", "accrue", "unchanged"]])
        page = Page(self.report(run(contest(3)), "--threshold", "60", before=run(contest(2))))
        self.assertIn("No regression, at a threshold of 60.0%", page.texts["b"])
        errors = self.bench("report", "old.json", "run.json", "-o", "old.json", status=2)
        self.assertIn("it holds the results", errors)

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
        page, plain = (
            Page(self.report(named(text), "--baseline", text, before=named(text)))
            for text in (name, "plain")
        )
        self.assertEqual(page.tags, plain.tags)
        self.assertIn([name] * 3, page.rows)
        self.assertEqual(page.results["cases"][0]["rows"][1]["by"], name)

    def test_the_command_on_the_page_can_be_pasted(self):
        flags = ["--baseline", "my loop's", "--types", "f32+=bf16", "", "$(x)", "a\nb"]
        (command,) = Page(self.report(run(timed(1), flags=flags))).texts["code"]
        self.assertEqual(shlex.split(command), ["accrue", "bench", *flags])
        self.assertIn("f32+=bf16 '' '$(x)'", command)

    def test_where_the_page_goes(self):
        html = self.report(run(timed(1), complete=False))
        self.assertIn("This run is incomplete", html)
        self.assertEqual(self.bench("report", "run.json", "-o", "/dev/stdout"), html)
        errors = self.bench("report", "run.json", "-o", "./run.json", status=2)
        self.assertIn("it holds the results", errors)

    @unittest.skipUnless(BROWSER, "chromium is not installed")
    def test_a_browser_draws_the_plots(self):
        self.report(VERSION_1.read_bytes(), before=VERSION_1.read_bytes())
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        flags += ["--enable-logging=stderr", f"--user-data-dir={self.root / 'profile'}"]
        command = [BROWSER, *flags, (self.root / "run.html").as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        self.assertNotIn("CONSOLE", done.stderr)
        self.assertEqual(
            Page(done.stdout).texts["figcaption"],
            [
                *("accrue", "Float32", "Stochastic"),
                "add f32+=f32 cpu",
                "add",
                *(f"precision bf16: error by {x}" for x in ("time", "count")),
            ],
        )
