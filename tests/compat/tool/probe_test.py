import json
import sys

import mock_torch
from mock_torch import ADD_FIVE, ADD_FOUR, FIVE, FOUR, NEW_ABI, OLD_ABI, make, write
from sandbox import Sandbox


class ProbeTest(Sandbox):
    def probe(self, *words, **env):
        report = json.loads(self.accrue("probe", "--json", *words, **env))
        return {k: v["value"] if isinstance(v, dict) else v for k, v in report.items()}

    def test_reads_an_old_release(self):
        torch = make(self.root / "t", "2.1.2", events=False, symbols=[ADD_FOUR, OLD_ABI])
        expected = {
            "path": str(torch),
            "version": "2.1.2",
            "arguments": 4,
            "stream_design": "2.7-and-earlier",
            "node_pointer": "std::shared_ptr",
            "cxx_standard": 17,
            "cxx_minimum": 17,
            "cxx11_abi": 0,
            "add_exported": True,
            "warnings": [],
        }
        self.assertEqual(self.probe(torch), expected)

    def test_says_how_it_knows(self):
        torch = self.root / "t"
        make(torch, "2.13.0", FIVE, True, "c10::intrusive_ptr", 20, [ADD_FIVE, NEW_ABI])
        text = self.accrue("probe", torch)
        for line in [
            r"arguments of add +5 +input_buffer.h declares add\(size_t pos, .*Node\* fn\)",
            "stream design +2.8-and-later .*ready_events",
            "node pointer +c10::intrusive_ptr +edge.h",
            "standard +20 .*TorchConfig.cmake",
            "ABI +1 .*libtorch_cpu.so",
            f"exported +yes .*{ADD_FIVE}",
        ]:
            self.assertRegex(text, line)
        self.assertEqual(self.errors, "")

    def test_reads_the_standard_however_cmake_spells_it(self):
        config = make(self.root / "t") / "share/cmake/Torch/TorchConfig.cmake"
        for text, standard in [
            ("target_compile_features(torch INTERFACE cxx_std_20)", 20),
            ('set_property(TARGET torch PROPERTY CXX_STANDARD\n\t"20")', 20),
            ("target_compile_options(torch INTERFACE -std=gnu++23)", 23),
            ("set(CMAKE_CXX_STANDARD 17)\ntarget_compile_features(torch INTERFACE cxx_std_20)", 20),
            ("# CXX_STANDARD 23\nCXX_STANDARD 17 # not cxx_std_20", 17),
            ("set(CMAKE_CXX_STANDARD_REQUIRED ON)", None),
        ]:
            write(config, text)
            self.assertEqual(self.probe("t")["cxx_standard"], standard, text)

    def test_believes_the_declaration_over_the_version(self):
        found = self.probe(make(self.root / "t", "2.10.0", FOUR))
        self.assertEqual(found["arguments"], 4)
        self.assertIn("gives 5 in 2.10.0, but the headers give 4", self.errors)

    def test_a_fifth_parameter_that_is_no_node_is_no_known_form(self):
        torch = make(self.root / "t", parameters=FOUR + ", int num_dependencies")
        self.assertIsNone(self.probe(torch)["arguments"])

    def test_add_is_exported_only_as_it_is_declared(self):
        for symbols in ([NEW_ABI], [ADD_FIVE]):
            self.assertIs(self.probe(make(self.root / "t", symbols=symbols))["add_exported"], False)
            self.assertIn("will not link", self.errors)

    def test_headers_alone(self):
        found = self.probe(make(self.root / "t", symbols=None, config="-D_GLIBCXX_USE_CXX11_ABI=0"))
        self.assertEqual((found["add_exported"], found["cxx11_abi"]), (None, 0))

    def test_finds_a_virtualenvs_package(self):
        torch = make(self.root / "venv/lib/python3.12/site-packages/torch")
        self.assertEqual(self.probe("venv")["path"], str(torch))

    def test_follows_a_conda_package_to_its_environment(self):
        prefix = make(self.root / "env")
        package = prefix / "lib/python3.12/site-packages/torch"
        (package / "lib").mkdir(parents=True)
        (package / "lib/libtorch_cpu.so").symlink_to("../../../../libtorch_cpu.so")
        self.assertEqual(self.probe(package)["path"], str(prefix))

    def test_asks_a_python_without_importing_torch(self):
        torch = make(self.root / "site/torch")
        write(torch / "__init__.py", "raise SystemExit('imported')")
        write(self.root / "torch/__init__.py", "")
        python = self.add_program("python3", f'#!/bin/sh\nexec "{sys.executable}" -S "$@"')
        for words in ([], [python], ["python3"]):
            self.assertEqual(self.probe(*words, PYTHONPATH=str(torch.parent))["path"], str(torch))
        self.assert_refused(["probe"], "no package named torch")

    def test_names_what_is_wrong_with_a_path(self):
        self.assert_refused(["probe"], "no Python")
        self.assert_refused(["probe", "absent"], "'absent': there is no such file or folder")
        self.assert_refused(["probe", "tmp"], "input_buffer.h")
        self.assert_refused(["probe", "calls"], "neither a folder nor a Python")
        self.assert_refused(["probe", "bin/c++"], "does not answer as a Python")

    def test_refuses_a_damaged_library(self):
        library = make(self.root / "t") / "lib/libtorch_cpu.so"
        write(library, mock_torch.elf([ADD_FOUR])[:-8])
        self.assert_refused(["probe", "t"], "cut short")
        write(library, "text" * 100)
        self.assert_refused(["probe", "t"], "not a 64-bit ELF file")
