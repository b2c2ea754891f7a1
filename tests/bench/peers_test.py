"""Peers that are absent, that fail to compile, or that depart from IEEE arithmetic."""

import os
import subprocess

from support import Program

# It flushes subnormal sums to zero.
OPENBLAS = """
template <class T> void axpy(int n, const T* x, int stride, T* y) {
  for (int i = 0; i < n; ++i) {
    y[i] += x[i * stride];
    if (y[i] * y[i] == 0) y[i] = 0;
  }
}
extern "C" {
void cblas_saxpy(int n, float, const float* x, int k, float* y, int) { axpy(n, x, k, y); }
void cblas_daxpy(int n, double, const double* x, int k, double* y, int) { axpy(n, x, k, y); }
const char* openblas_get_config() { return "made up"; }
}
"""


class Peers(Program):
    def run_with(self, peer, compiler):
        """`compiler` is a shell's line that goes before the real one."""
        script = self.root / self.save("cxx", f'#!/bin/bash\n{compiler}\nexec "$CXX" "$@"\n')
        script.chmod(0o755)
        (case,) = self.measure(f"--size 256 --types f32 --peers {peer}", "--cxx", script)
        return case["rows"]

    def install_openblas(self):
        command = [os.environ["CXX"], "-shared", "-fPIC", "-xc++", "-", "-o", "libfake.so"]
        subprocess.run(command, input=OPENBLAS.encode(), cwd=self.root, check=True)

    def use_fake(self):
        return f'set -- "${{@/#-l:libopenblas.so.0/{self.root}/libfake.so}}"'

    def test_an_absent_peer_is_never_announced_and_is_found_once_installed(self):
        for _ in range(2):
            self.assertNotIn("OpenBLAS", self.run_with("openblas", self.use_fake()))
            self.assertIn("install libopenblas0", self.results["missing"]["OpenBLAS"])
            self.assertEqual(self.errors, "")
        self.install_openblas()
        for announcements in 1, 0:
            rows = self.run_with("openblas", self.use_fake())
            self.assertEqual(rows["OpenBLAS"]["status"], "measured")
            self.assertEqual(self.errors.count("Compiling for OpenBLAS"), announcements)

    def test_a_peer_that_fails_to_compile_is_announced_once_and_is_tried_again(self):
        self.install_openblas()
        for announcements in 1, 0:
            self.run_with("openblas", f'{self.use_fake()}; [[ "$*" != *all.cpp* ]] || exit 1')
            self.assertIn("cannot compile", self.results["missing"]["OpenBLAS"])
            self.assertEqual(self.errors.count("Compiling"), announcements)
        self.assertIn("OpenBLAS", self.run_with("openblas", self.use_fake()))
