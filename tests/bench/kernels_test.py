"""Users' own kernels in `accrue bench`, right and wrong."""

import os
import subprocess
from pathlib import Path

from support import Program

EXAMPLE = Path(__file__).parents[2] / "examples/kernels/my_loop.cpp"
LOOP = "for (std::int64_t i = 0; i < n; ++i)"
WRONG = {
    "short": ("for (std::int64_t i = 0; i + 1 < n; ++i) s[i] += t[i];", "element 999 of 1000"),
    "copies": (f"{LOOP} s[i] = t[i];", "element 0 of 1000"),
    "coarse": (f"{LOOP} s[i] += accrue::Half(t[i]);", "element"),
    "overruns": (f"{LOOP} s[i] += t[i]; s[n] = 0;", "outside its sums"),
    "clears": (f"{LOOP} s[i] += std::exchange(const_cast<float&>(t[i]), 0);", "changed its terms"),
    "crashes": ("std::abort();", "crashed: Aborted"),
    "throws": ('throw std::runtime_error("no luck");', "no luck"),
    "hangs": ("for (;;) sleep(1);", "--timeout"),
    "once": (f"static int calls; if (++calls == 1) {LOOP} s[i] += t[i];", "after its first calls"),
    "one off": (f"{LOOP} s[i] = std::nextafter(s[i] + t[i], 0.f);", "element"),
    "tires": (f"static int calls; if (++calls > 1) std::abort(); {LOOP} s[i] += t[i];", "crashed"),
}


def source(bodies):
    headers = "accrue/bench.h", "cmath", "cstdio", "cstdlib", "stdexcept", "unistd.h", "utility"
    text = "".join(f"#include <{header}>\n" for header in headers)
    for index, (name, body) in enumerate(bodies):
        text += f"void f{index}(float* s, const float* t, std::int64_t n) {{ {body} }}\n"
        text += f'const accrue::bench::Kernel k{index}(R"({name})", f{index});\n'
    return text


class Kernels(Program):
    def test_the_example_joins_for_its_own_types(self):
        dense, strided = self.measure("--size 1000 --stride 1 2", "--kernel", str(EXAMPLE))
        self.assertEqual(dense["axes"]["types"], "f32+=f32")
        self.assertEqual(dense["rows"]["my loop"]["role"], "user")
        self.assert_statuses([dense], "measured")
        self.assertEqual(strided["rows"]["my loop"]["note"], "it takes no stride")

    def test_a_wrong_kernel_is_reported_and_harms_no_other_row(self):
        bodies = [(name, body) for name, (body, _) in WRONG.items()]
        file = self.save("k.cpp", source([*bodies, ("right", f"{LOOP} s[i] += t[i];")]))
        (case,) = self.measure("--size 1000 --timeout 2", "--kernel", file, status=1)
        for name, (_, cause) in WRONG.items():
            row = case["rows"].pop(name)
            self.assertEqual((row["status"], row["samples"]), ("wrong", []), name)
            self.assertIn(cause, row["note"])
        self.assertIn("right", case["rows"])
        self.assert_statuses([case], "measured")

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
