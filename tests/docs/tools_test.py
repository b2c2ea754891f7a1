"""The checks of the manual can fail. The `docs` stage of .ci/run runs this."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def check(tool: str, text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    """Runs a tool on one page with this text."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.md")
        page.write_text(text)
        command = [sys.executable, str(ROOT / "docs/tools" / tool), *flags, str(page)]
        return subprocess.run(command, capture_output=True, text=True)


class Tools(unittest.TestCase):
    def assert_fails(self, result: subprocess.CompletedProcess[str], pattern: str) -> None:
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr, pattern)

    def test_a_broken_fragment_fails_at_its_line(self) -> None:
        result = check("snippets.py", "Text\n\n```cpp\nTensor x = ones({2});\nx.conv2d();\n```\n")
        self.assert_fails(result, r"page.md:5:\d+: error: .*conv2d")
        self.assertNotIn("page.md:4", result.stderr)

    def test_a_whole_file_gets_no_context(self) -> None:
        result = check("snippets.py", "```cpp\n#include <cstddef>\naccrue::Tensor x;\n```\n")
        self.assert_fails(result, r"page.md:3:\d+: error: .*accrue")

    @unittest.skipUnless(shutil.which("nvcc"), "nvcc is not on the path")
    def test_a_broken_kernel_fails(self) -> None:
        result = check(
            "snippets.py", "```cuda\n__global__ void f(int* p) { *p = threadIdx.w; }\n```\n"
        )
        self.assert_fails(result, r'page.md\(2\): error: .*"w"')

    def test_only_dead_links_fail(self) -> None:
        good = "# A `b::c`, d\n# E\n# E\n[1](#a-bc-d) [2](page.md#e-1) `[3](code)`\n"
        self.assertEqual(check("links.py", good).returncode, 0)
        self.assert_fails(check("links.py", good + "[4](#e-2)"), "#e-2: there is no such heading")
        self.assert_fails(check("links.py", "![5](gone.png)"), "gone.png: there is no such file")
        self.assert_fails(check("links.py", "| a |\n|---|\n| [6](gone.md) |"), "gone.md")

    def test_a_reference_that_lacks_a_function_is_stale(self) -> None:
        line = "int get_num_threads();\n"
        stale = (ROOT / "docs/api.md").read_text().replace(line, "")
        self.assert_fails(check("api.py", stale, "--check"), r"\+int get_num_threads")

    def test_the_reference_shows_the_members_of_private_classes_but_not_their_names(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "api.md")
            subprocess.run([sys.executable, ROOT / "docs/tools/api.py", page], check=True)
            parts = page.read_text().split("\n### ")
        sections = {part.partition("\n")[0]: part for part in parts}
        for name, declarations in {
            "SequentialImpl": ["std::size_t size() const", "T& at(", "operator[]("],
            "LSTMImpl": ["all_weights() const", "options_base"],
            "GRUCellImpl": ["void reset_parameters();", "Tensor weight_ih;"],
            "BatchNorm2dImpl": ["BatchNorm2dImpl(const nn::BatchNormOptions&", "running_mean;"],
            "MaxPool3dImpl": [": public accrue::nn::Module", "MaxPoolOptions<3> options;"],
            "Conv1dImpl": ["Conv1dImpl(const nn::ConvOptions<1>&", "_conv_forward("],
        }.items():
            section = sections[f"`accrue::nn::{name}`"]
            for declaration in declarations:
                self.assertIn(declaration, section)
            self.assertNotRegex(section, "(?i)detail|NormImplBase|MaxPoolImpl|ConvImpl|append")
