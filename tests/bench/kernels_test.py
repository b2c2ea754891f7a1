"""Users' own kernels in `accrue bench`, right and wrong."""

import os
import re
import subprocess

from support import EXAMPLES, Program

EXAMPLE = EXAMPLES / "my_loop.cpp"
LOOP = "for (std::int64_t i = 0; i < n; ++i)"
RIGHT = f"{LOOP} s[i] += t[i];"
WRONG = {
    "short": ("for (std::int64_t i = 0; i + 1 < n; ++i) s[i] += t[i];", "size 1,.*element 0 of 1 "),
    "copies": (f"{LOOP} s[i] = t[i];", "element 0"),
    "coarse": (f"{LOOP} s[i] += accrue::Half(t[i]);", "element"),
    "overruns": (f"{RIGHT} s[n] = 0;", "outside its sums"),
    "clears": (f"{LOOP} s[i] += std::exchange(const_cast<float&>(t[i]), 0);", "changed its terms"),
    "crashes": (f"if (n == 13) std::abort(); {RIGHT}", "size 13,.*crashed: Aborted"),
    "throws": ('throw std::runtime_error("no luck");', "no luck"),
    "hangs": ("for (;;) sleep(1);", "--timeout"),
    "one off": (f"{LOOP} s[i] = std::nextafter(s[i] + t[i], 0.f);", "element"),
    "stops": (f"static int calls; if (n != 1000 || ++calls < 3) {RIGHT}", "after its first calls"),
    "tires": (f"static int calls; if (n == 1000 && ++calls > 2) std::abort(); {RIGHT}", "crashed"),
    "this size": (f"{LOOP} if (n != 1000 || t[i] == t[i]) s[i] += t[i];", "^element .* of 1000"),
}


def then(fix):
    """Adds, and then does `fix` to each result x."""
    return f"{LOOP} {{ auto& x = s[i]; x = x + t[i]; {fix}; }}"


# Each is right on 1,024 or 4,096 aligned elements of ordinary values, on one thread.
HIDDEN = {
    "drops the tail": (f"n -= n % 8; {RIGHT}", "size 1, offset 0: element 0 of 1 is"),
    "clears NaN": (then("if (x != x) x = 0"), "is (still )?0, but .* is -?nan$"),
    "clears NaN in the tail": (then("if (x != x && n > 16 && i >= n / 2 * 2) x = 0"), "nan$"),
    "saturates": (
        then("if (std::isinf(x) && std::isfinite(t[i]) && std::abs(t[i]) > 2) x = 3e38f"),
        r"e\+38 is -?inf$",
    ),
    "flushes": (
        then("if (std::abs(x) < 0x1p-126f) x *= 0"),
        r"is (still )?-?0, but .* is .*e-(39|4\d)$",
    ),
    "loses a sign": (then("if (x == 0) x = 0"), r"is 0, but -0 \+ -0 is -0$"),
    "always starts": (f"n += n == 0; {RIGHT}", "size 0,.*outside its sums"),
    "aligns its terms": (f"t -= MISS(t, 8) / 4; {RIGHT}", "offset 1: element"),
    "aligns its sums": (f"s -= MISS(s, 32) / 4; {RIGHT}", "offset 0, sum offset 4: .*outside"),
    "one misalignment": (
        f"if (MISS(s, 64) != 20 || MISS(t, 64) != 44) {RIGHT}",
        "11, sum offset 5",
    ),
    "peels too many": (
        f"if (MISS(t, 8) && n < 3) std::abort(); {RIGHT}",
        "size 1, offset 1.*crashed",
    ),
    "one of its alignments": (
        "if (MISS(s, 16) || MISS(t, 16)) std::abort();"
        f"if (MISS(s, 64) != 16 || MISS(t, 64) != 32) {RIGHT}",
        "offset 8, sum offset 4",
    ),
    "large": (f"if (n > 500000) n -= n % 2; {RIGHT}", "element 1048582 of 1048583"),
    "parallel": (f"if (n > 9999) n -= n % omp_get_max_threads(); {RIGHT}", "16411.*3 threads"),
}


def source(bodies, parameters="float* s, const float* t, std::int64_t n"):
    headers = "accrue/bench.h cmath cstdio cstdlib ctime omp.h stdexcept unistd.h utility"
    text = "".join(f"#include <{header}>\n" for header in headers.split())
    text += "#define MISS(p, bytes) (reinterpret_cast<std::uintptr_t>(p) % bytes)\n"
    for index, (name, body) in enumerate(bodies):
        text += f"void f{index}({parameters}) {{ {body} }}\n"
        text += f'const accrue::bench::Kernel k{index}(R"({name})", f{index});\n'
    return text


class Judged(Program):
    def judge(self, flags, wrong, right, *parameters):
        """Each of `wrong` must be so in every case, for its cause, and harm no other row."""
        bodies = [*((name, body) for name, (body, _) in wrong.items()), *right.items()]
        file = self.save("k.cpp", source(bodies, *parameters))
        cases = self.measure(flags, "--kernel", file, status=1)
        for case in cases:
            for name, (_, cause) in wrong.items():
                with self.subTest(name):
                    row = case["rows"].pop(name)
                    self.assertEqual((row["status"], row["samples"]), ("wrong", []))
                    self.assertRegex(row["note"], cause)
            self.assertLessEqual(set(right), set(case["rows"]))
        self.assert_statuses(cases, "measured")


class Probe(Judged):
    def test_a_fault_that_no_timed_case_shows_is_wrong_in_every_case(self):
        self.judge("--size 1024 4096", HIDDEN, {"right": RIGHT})

    def test_a_fault_beyond_the_largest_timed_size_is_wrong_in_the_smallest(self):
        wrong = {"streams": (f"if (n >= 1 << 22) n -= n % 16; {RIGHT}", "size 4194319,")}
        self.judge("--size 256 4Mi", wrong, {})

    def test_the_note_has_the_operands_and_their_sum(self):
        file = self.save("k.cpp", source([("k", HIDDEN["drops the tail"][0])]))
        (case,) = self.measure("--size 1024", "--kernel", file, status=1)
        numbers = re.search(
            r"is still (\S+), but (\S+) \+ (\S+) is (\S+)", case["rows"]["k"]["note"]
        )
        found, total, term, expected = map(float, numbers.groups())
        self.assertEqual(found, total)
        self.assertAlmostEqual(total + term, expected, delta=2e-7)

    def test_strides_are_probed_though_none_is_timed(self):
        wrong = {"ignores it": (RIGHT, "stride 2: element")}
        parameters = "float* s, const float* t, std::int64_t n, std::int64_t k"
        self.judge("--size 1024", wrong, {"right": f"{LOOP} s[i] += t[i * k];"}, parameters)

    def test_narrowing_may_round_twice_but_only_to_nearest_even(self):
        def rounded(expression):
            bits = "std::bit_cast<std::uint32_t>(x)"
            return f"{LOOP} {{ float x = s[i] + t[i]; auto u = {bits}; s[i].bits = {expression}; }}"

        wrong = {
            "ties away": (rounded("x != x ? 0x7FC0 : (u + 0x8000) >> 16"), "element"),
            "rounds NaN": (rounded("(u + 0x7FFF + (u >> 16 & 1)) >> 16"), "0, but .*nan$"),
            "one more": (f"{LOOP} s[i] = s[i] + t[i]; s[n] = s[n] + t[n];", "outside its sums"),
        }
        right = {
            "in float": f"{LOOP} s[i] = s[i] + t[i];",
            "term first": f"{LOOP} s[i] = s[i] + accrue::BFloat16(t[i]);",
        }
        self.judge("--size 64", wrong, right, "accrue::BFloat16* s, const float* t, std::int64_t n")

    def test_a_kernel_that_refuses_a_misalignment_is_skipped_only_there(self):
        bodies = {
            "crashes": f"if (MISS(s, 64) || MISS(t, 16) || n == 0) std::abort(); {RIGHT}",
            "throws": f'if (MISS(t, 8)) throw std::runtime_error("unaligned"); {RIGHT}',
        }
        file = self.save("k.cpp", source(bodies.items()))
        cases = self.measure("--size 1024 --offset 0 1 2 4", "--kernel", file)
        statuses = {name: [case["rows"][name]["status"][0] for case in cases] for name in bodies}
        self.assertEqual(statuses, {"crashes": list("mssm"), "throws": list("msmm")})
        self.assertRegex(cases[1]["rows"]["crashes"]["note"], "multiple of 4; at 2, it crashed")
        self.assertRegex(cases[1]["rows"]["throws"]["note"], "multiple of 2; at 1, unaligned")
        refused = "a size of 0; sums not aligned to 64 bytes; terms not aligned to 16 bytes"
        self.assertIn(f"  in the probe, it crashed or threw on: {refused}\n", self.output)
        self.assertRegex(cases[0]["rows"]["throws"]["note"], "on: terms not aligned to 8 bytes$")


class Kernels(Judged):
    def test_the_example_joins_for_its_own_types(self):
        dense, strided = self.measure("--size 1000 --stride 1 2", "--kernel", str(EXAMPLE))
        self.assertEqual(dense["axes"]["types"], "f32+=f32")
        self.assertEqual(dense["rows"]["my loop"]["role"], "user")
        self.assert_statuses([dense], "measured")
        self.assertEqual(strided["rows"]["my loop"]["note"], "it takes no stride")

    def test_a_wrong_kernel_is_reported_and_harms_no_other_row(self):
        self.judge("--size 1000 --timeout 3", WRONG, {"right": RIGHT})

    def test_any_name_is_kept_apart_and_printing_does_no_harm(self):
        names = ["accrue", "<b>=1+1", "twin", "twin", ""]
        body = f'static int once = std::puts("hello"); {LOOP} s[i] += t[i];'
        file = self.save("my kernels.cc", source((name, body) for name in names))
        (case,) = self.measure("--size 1000", "--kernel", file)
        users = [name for name, row in case["rows"].items() if row["role"] == "user"]
        self.assertEqual(users, ["accrue (2)", "<b>=1+1", "twin", "twin (2)", "unnamed"])

    def test_a_library_that_the_user_built_joins(self):
        includes = [f"-I{folder}" for folder in EXAMPLE.parents[2].glob("*/include")]
        flags = ["-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", *includes]
        subprocess.run([os.environ["CXX"], *flags, EXAMPLE, "-o", self.root / "k.so"], check=True)
        (case,) = self.measure("--size 1000 --kernel k.so")
        self.assertEqual(case["rows"]["my loop"]["status"], "measured")

    def test_a_bad_file_names_the_cause(self):
        for words, cause in [
            (["absent.cpp"], "no file 'absent.cpp'"),
            ([self.save("broken.cpp", "int x = oops;")], "(?s)oops.*cannot compile 'broken.cpp'"),
            ([self.save("none.cpp", "int x;")], "'none.cpp': it defines no accrue::bench::Kernel"),
            ([self.save("cut.so", b"\x7fELF")], "'cut.so': cannot load"),
            ([str(EXAMPLE), "--types", "f64"], "'my loop' is for f32\\+=f32"),
            ([str(EXAMPLE), "--stride", "2"], "with no stride"),
            (["none.cpp", "--json", "none.cpp"], "would overwrite 'none.cpp'"),
        ]:
            with self.subTest(words):
                self.assertRegex(self.bench("--kernel", *words, status=2), cause)
