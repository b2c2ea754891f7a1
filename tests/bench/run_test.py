"""`accrue bench` on the CPU and the simulator. No test depends on how long anything takes."""

import csv
import json
import os
import re
import signal
import struct

from support import Program


def safetensors(**shapes):
    header, end = {}, 0
    for name, (dtype, size, shape) in shapes.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(end)


class Axes(Program):
    def test_a_run_says_that_there_is_no_gpu_and_records_how_it_was_made(self):
        (case,) = self.measure("--size 1000 --types f32+=bf16 --samples 3 --csv run.csv")
        self.assertIn("There is no GPU, so only the CPU's cases are run.", self.output)
        self.assertRegex(self.output, r"median +\+/- +samples +GB/s +of limit")
        self.assertEqual(case["name"], "add cpu f32+=bf16 1K warm threads=1")
        ours = case["rows"]["accrue"]
        self.assertEqual((ours["bytes"], len(ours["samples"])), (1000 * (4 + 2 + 4), 3))
        self.assertAlmostEqual(
            ours["figures"]["share"],
            case["rows"]["bare loop"]["figures"]["median"] / ours["figures"]["median"],
        )
        self.assertTrue(self.results["complete"])
        self.assertEqual(self.results["flags"][:2], ["--size", "1000"])
        self.assertLessEqual({"cpu", "cores", "memory"}, set(self.results["hardware"]))
        with open(self.root / "run.csv", newline="", encoding="utf-8-sig") as file:
            self.assertEqual([line["by"] for line in csv.DictReader(file)], list(case["rows"]))
        self.assertIn("too few samples", self.bench("compare", "run.json", "run.json", status=3))

    def test_sizes_are_read_in_every_form(self):
        forms = {"64K": "64K", "1Mi": "1Mi", "2^20": "1Mi", "1.5K": "1500", "8MiB": "2Mi"}
        for typed, shown in forms.items():
            names = self.bench("--list", "--threads", "1", "--types", "f32", "--size", typed)
            self.assertEqual(names, f"add cpu f32+=f32 {shown} warm threads=1\n")

    def test_every_type_pair_is_right_at_an_offset_and_a_stride(self):
        cases = self.measure("--types all --size 6400 --offset 0,3 --stride 1 2 --samples 1")
        self.assertEqual(len(cases), 16 * 4)
        self.assert_statuses(cases, "measured")

    def test_warm_and_cold_are_labelled_apart_and_count_12_bytes_an_element(self):
        cases = self.measure("--types f32 --size 2^20 --cache warm cold --threads 2")
        self.assertEqual([case["axes"]["cache"] for case in cases], ["warm", "cold"])
        self.assert_statuses(cases, "measured")
        for case in cases:
            self.assertIn(case["axes"]["cache"], case["name"])
            self.assertEqual(case["rows"]["accrue"]["bytes"], 12 * 2**20)

    def test_the_models_have_their_published_sizes(self):
        for model, tensors, parameters in ("gpt2", 148, 124_439_808), ("resnet50", 161, 25_557_032):
            (case,) = self.measure(f"--tensors {model} --types f16 --strategy multi --samples 1")
            self.assertEqual(case["axes"]["tensors"], str(tensors))
            self.assertEqual(case["axes"]["size"], str(2 * parameters))

    def test_every_strategy_takes_the_shapes_of_a_file(self):
        content = safetensors(
            weight=("F32", 4 * 60, [3, 4, 5]),
            bias=("F8_E4M3", 3, [3]),
            scalar=("I64", 8, []),
            empty=("F32", 0, [0, 7]),
        )
        cases = self.measure("", "--tensors", self.save("my, model.safetensors", content))
        strategies = [case["axes"]["strategy"] for case in cases]
        self.assertEqual(strategies, ["each", "multi", "flat", "fused"])
        self.assert_statuses(cases, "measured")
        self.assertEqual({(c["axes"]["tensors"], c["axes"]["size"]) for c in cases}, {("3", "256")})


class Suites(Program):
    def test_the_engine_and_whole_steps_pass_their_checks(self):
        self.assert_statuses(self.measure("--suite engine node step --size 300"), "measured")

    def test_the_small_networks_pass_their_checks(self):
        cases = self.measure("--suite networks --filter convnet.batch=64|lstm --samples 1")
        self.assertEqual([case["axes"]["work"] for case in cases], ["convnet", "lstm"])
        self.assert_statuses(cases, "measured")

    def test_errors_are_those_of_each_way_of_rounding(self):
        (case,) = self.measure("--micro-batches 4096 --size 256")
        errors = {name: row["error"] for name, row in case["rows"].items()}
        # A bfloat16 sum stalls near 256 terms, and a float32 one loses 2^-24 at each of 2^12.
        self.assertGreater(errors["Native"], 0.5)
        self.assertLess(errors["Float32"], 2**-12)
        self.assertLess(errors["Kahan"], 2**-7)
        self.assertTrue(all(row["repeats"] for row in case["rows"].values()))

    def test_allocations_are_counted(self):
        for case in self.measure("--filter mallocs"):
            self.assertEqual((case["unit"], case["rows"]["accrue"]["samples"]), ("count", [0]))

    def test_a_simulated_device_is_checked_and_never_timed(self):
        cases = self.measure("--device sim:1")
        self.assertIn("cross-device", {case["axes"].get("work") for case in cases})
        cases += self.measure("--device sim:1 --streams 3 --size 1000 --cache cold")
        self.assert_statuses(cases, "simulated")
        self.assertNotRegex(self.output, r"\d [num]?s ")

    def test_missing_peers_are_named_with_how_to_get_them(self):
        self.measure("--suite step --batch 256 --peers libtorch ggml")
        self.assertIn("--libtorch", self.results["missing"]["libtorch"])
        self.assertIn("missing peer ggml: pass --ggml", self.output)

    def test_an_installed_peer_takes_part(self):
        # Most of the time would go on optimising it.
        compiler = self.root / self.save("cxx", '#!/bin/sh\nexec "$CXX" "$@" -O0\n')
        compiler.chmod(0o755)
        (case,) = self.measure("--size 4Ki --types f32 --peers eigen", "--cxx", compiler)
        if "Eigen" in self.results["missing"]:
            self.skipTest("Eigen is not installed")
        self.assertEqual(case["rows"]["Eigen"]["status"], "measured")
        self.assertEqual([target["text"] for target in case["targets"]], ["1x the best peer"])


# At 5,000 elements it slows with every call, so its median never settles. At 7,000 it is wrong.
KERNEL = """
#include <accrue/bench.h>
#include <unistd.h>
void add(float* sum, const float* term, std::int64_t count) {
  static int calls = 0;
  if (count == 5000) usleep(100 * ++calls);
  for (std::int64_t i = count == 7000; i < count; ++i) sum[i] += term[i];
}
const accrue::bench::Kernel kernel("mine", add);
"""


class Verdicts(Program):
    def sampled(self, *words, status=0):
        flags = ["--peers", "none", "--threads", "1", "--json", "run.json", *words]
        self.output = self.bench(*flags, status=status)
        (case,) = json.loads((self.root / "run.json").read_text())["cases"]
        return case

    def test_a_row_that_never_settles_is_sampled_until_time_runs_out(self):
        kernel = self.save("k.cpp", KERNEL)
        case = self.sampled("--size", "5K", "--kernel", kernel, "--max-time", "3")
        (count,) = {len(row["samples"]) for row in case["rows"]}
        self.assertGreater(count, 9)
        self.assertRegex(self.output, r"\n  mine +~.* not stable\n")
        self.assertIn("against accrue: not stable in 1\n", self.output)

    def test_a_kernel_is_checked_on_every_core_and_timed_on_one(self):
        body = """cpu_set_t cores;
            sched_getaffinity(0, sizeof cores, &cores);
            static int last = 0;
            if (count == 6000 && std::exchange(last, CPU_COUNT(&cores)) != CPU_COUNT(&cores))
              std::printf("cores=%d\\n", last);"""
        source = "#include <sched.h>\n#include <cstdio>\n#include <utility>\n" + KERNEL
        kernel = self.save("k.cpp", source.replace("static int calls", f"{body} static int calls"))
        flags = "--size 6K --threads 1 --peers none --samples 2 --kernel"
        printed = re.findall(r"cores=(\d+)", self.start(*flags.split(), kernel).stderr)
        cores = str(len(os.sched_getaffinity(0)))
        self.assertEqual(printed, [cores, "1", cores] if cores != "1" else ["1"])

    def test_no_time_leaves_the_least_samples(self):
        case = self.sampled("--size", "256", "--types", "f32", "--max-time", "0")
        self.assertEqual({len(row["samples"]) for row in case["rows"]}, {9})

    def test_a_target_on_rows_that_are_not_stable_is_neither_met_nor_missed(self):
        (case,) = self.measure("--size 64Ki --types f32 --samples 2 --strict", status=3)
        (target,) = case["targets"]
        self.assertEqual((target["met"], target["judged"]), (False, False))
        self.assertRegex(self.output, "target has no verdict: 0.95x the bandwidth of '(bare|copy)")
        self.assertNotIn("MISSED", self.output)

    def test_ratios_are_to_the_baseline_in_every_output(self):
        (case,) = self.measure("--size 1000 --types f32 --baseline copy --csv run.csv")
        ours, copy = (case["rows"][by]["figures"] for by in ("accrue", "copy"))
        self.assertAlmostEqual(ours["ratio"], ours["median"] / copy["median"])
        with open(self.root / "run.csv", newline="", encoding="utf-8") as file:
            self.assertEqual(float(next(csv.DictReader(file))["ratio"]), ours["ratio"])
        self.assertRegex(self.output, r"\n  accrue  .*\dx ")
        self.assertIn("against 'copy'", self.output)

    def test_a_kernel_that_is_wrong_at_one_size_is_not_ranked_at_another(self):
        self.measure("--size 256 7K 512", "--kernel", self.save("k.cpp", KERNEL), status=1)
        self.assertRegex(self.output, "mine +WRONG, so not timed: right here, but not in .* 7K")
        self.assertIn("Your kernel 'mine' is WRONG, so it is not ranked", self.output)
        self.assertNotIn("against", self.output)


class Failures(Program):
    def test_bad_flags_name_the_cause_and_write_nothing(self):
        self.save("junk.safetensors", b"junk")
        (self.root / "a:b/lib").mkdir(parents=True)
        for library in "libggml.so", "libopenblas.so.0":
            self.save(f"a:b/lib/{library}", b"")
        for flags, cause in {
            "--size 12Q": "'12Q' is not a size",
            "--size 0": "'0' is not a whole, positive number",
            "--size 6B": "4-byte elements",
            "--size 2^45": r"32Ti.* needs .* of memory, and cpu has",
            "--size 2^900": "beyond any machine's memory",
            "--size 1Gi --stride 1000000": "of memory",
            "--size 8 --cache cold": "needs 1 KiB",
            "--types f32+=i8": "'f32\\+=i8'",
            "--threads 0": "--threads",
            "--device tpu": "'tpu'",
            "--device cuda:0": "cannot use --device 'cuda:0'",
            "--device cpu --streams 2": "the CPU has one stream",
            "--device sim:99": "cannot use --device 'sim:99'",
            "--work cross-stream": "needs --device cuda",
            "--work adopt --types f32+=f16": "sum and term have one type",
            "--micro-batches 8 --types f32": "only for f16 and bf16",
            "--tensors gpt3": "no file 'gpt3'",
            "--tensors 0": "--tensors 0",
            "--tensors junk.safetensors": "junk.safetensors",
            "--suite node --stride 2": "--stride does not apply to --suite node",
            "--filter (": "not a regular expression",
            "--filter nothing": "no case matches",
            "--suite node --libtorch nowhere": "--libtorch.*nowhere",
            "--suite step --peers ggml --ggml a:b": "--ggml.*a:b/lib.*splits paths at colons",
            "--size 256 --peers openblas --openblas a:b": "--openblas.*splits paths at colons",
            "--width 100": "--width 100 is not a multiple of 64",
            "--tokens 8 --types f16": "takes f32 and bf16",
            "--tokens 1000000 --filter step": "of memory",
            "--tokens 8 --pytorch nowhere": "--pytorch: cannot run 'nowhere'",
            "--tokens 8 --pytorch false": "--pytorch: 'false' must be Python",
            "--csv ./out.json": "both name",
            "--size 256 --peers none --baseline x": "'x' names no row; the rows are 'accrue', ",
            "--max-time -1": "--max-time",
            "--max-time nan": "--max-time: nan is not a number",
            "--max-time 2 --samples 5": "excludes",
        }.items():
            with self.subTest(flags):
                self.assertRegex(self.bench(*flags.split(), "--json", "out.json", status=2), cause)
                self.assertFalse((self.root / "out.json").exists())

    def test_an_output_that_cannot_be_written_fails_before_any_case(self):
        done = self.start("--peers", "none", "--json", "no/such/out.json")
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("no/such/out.json", done.stderr)

    def test_json_can_go_down_a_pipe(self):
        flags = "--size 256 --types f32 --threads 1 --peers none --json -"
        self.assertEqual(len(json.loads(self.bench(*flags.split()))["cases"]), 1)

    def test_a_closed_pipe_ends_the_run_and_leaves_nothing_behind(self):
        self.environment["TMPDIR"] = str(self.root)
        with self.launch("--peers", "none") as process:
            process.stdout.close()
        self.assertEqual(process.returncode, -signal.SIGPIPE)
        self.assertEqual(list(self.root.glob("accrue-*")), [])

    def test_ctrl_c_keeps_the_finished_rows(self):
        with self.launch("--peers", "none", "--json", "run.json") as process:
            next(line for line in process.stdout if line.startswith("add cpu"))
            process.send_signal(signal.SIGINT)
            self.assertIn("Stopped after", process.stdout.read())
        self.assertEqual(process.returncode, -signal.SIGINT)
        results = json.loads((self.root / "run.json").read_text())
        self.assertFalse(results["complete"])
        statuses = {row["status"] for case in results["cases"] for row in case["rows"]}
        self.assertEqual(statuses, {"measured"})
