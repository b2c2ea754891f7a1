"""scripts/finetune.sh on the tiny models. Run it with that script's Python."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "scripts/finetune.sh"
# A token for each character. The last is beyond the models' vocabulary.
ALPHABET = "?^abcde é\n\x1bz"
TEXT = "abcde é\n" * 6
LEARN = ("--epochs", "30", "--window", "1", "--lr", "0.01")


def write_tokenizer(folder, start=False):
    tokenizer = Tokenizer(models.WordLevel({c: i for i, c in enumerate(ALPHABET)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(1)
    tokenizer.decoder = decoders.Fuse()
    tokenizer.enable_truncation(3)
    if start:
        tokenizer.post_processor = processors.TemplateProcessing("^ $A", special_tokens=[("^", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))


class Finetune(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="accrue's $text "))
        self.addCleanup(shutil.rmtree, self.folder)
        for name in ("llama", "gpt2"):
            shutil.copytree(ROOT / "tests/examples/models" / name, self.folder / name)
            write_tokenizer(self.folder / name)
        self.text = self.folder / "text.txt"
        self.text.write_bytes(TEXT.encode())

    def start(self, *flags, model="llama", stdout=subprocess.PIPE):
        return subprocess.Popen(
            [SCRIPT, "text.txt", "--model", model, *flags],
            cwd=self.folder,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=stdout,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def finetune(self, *flags, model="llama", status=0):
        with self.start(*flags, model=model) as child:
            output = child.stdout.read()
        self.assertEqual(child.returncode, status, output)
        return output

    def tokens(self, *flags):
        script = ROOT / "examples/gpt2/prepare.py"
        command = [sys.executable, "-B", script, self.folder / "llama", "--text", self.text, *flags]
        subprocess.run([*command, "--pack"], check=True, capture_output=True)
        return sorted((self.folder / "llama/tokens.txt").read_text().splitlines())

    def test_both_models_learn_the_text(self):
        for model in ("llama", "gpt2"):
            output = self.finetune(*LEARN, "--prompt", "ab", "--output", "tuned", model=model)
            before, after = output.split("before training:")[1].split("after training:")
            self.assertNotIn("abcde é", before)
            self.assertIn("abcde é", after)
            self.assertTrue((self.folder / "tuned/tokenizer.json").exists())

    def test_an_adapter_records_its_model(self):
        self.finetune("--lora")
        config = json.loads((self.folder / "tuned-lora/adapter_config.json").read_text())
        self.assertTrue((self.folder / "llama").samefile(config["base_model_name_or_path"]))

    def test_every_token_is_predicted_once(self):
        self.text.write_text("abcde")
        self.assertEqual(self.tokens("--max-tokens", "3"), ["2 3 4 5", "5 6"])
        write_tokenizer(self.folder / "llama", start=True)
        self.assertEqual(self.tokens("--max-tokens", "3"), ["1 2 3 4", "1 5 6"])

    def test_a_file_from_windows_gives_the_same_tokens(self):
        clean = self.tokens()
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            self.text.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
            self.assertEqual(self.tokens(), clean, encoding)

    def test_a_sample_cannot_control_the_terminal(self):
        self.assertNotIn("\x1b", self.finetune("--prompt", "a\x1bb").split("before training")[1])

    def test_a_terminal_gets_a_bar(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        output = b""
        with self.start("--steps", "2", stdout=theirs):
            os.close(theirs)
            while b"after training" not in output:
                output += os.read(ours, 4096)
        self.assertRegex(output.decode(errors="replace"), r"\[#+ +\] 1/2 steps  \d+ tokens/s")

    def test_ctrl_c_saves(self):
        with self.start("--steps", "1000000") as child:
            next(line for line in child.stdout if line.startswith("step"))
            child.send_signal(signal.SIGINT)
            self.assertIn("saved tuned/checkpoint.safetensors", child.stdout.read())
        self.assertEqual(child.returncode, 130)

    def test_a_bad_text_is_explained(self):
        for data, cause in (
            (b"\xef\xbb\xbf \r\n", "text.txt: it holds no text"),
            (b"a", "text.txt: it has no second token"),
            (b"ab\nd\xe9", "text.txt: line 2 is not valid UTF-8"),
            (b"abz", "text.txt: its token 'z' has id 11, but vocab_size is 11"),
        ):
            self.text.write_bytes(data)
            self.assertIn(cause, self.finetune(status=2))
        self.assertFalse((self.folder / "tuned").exists())

    def test_a_bad_model_is_explained(self):
        self.assertIn("cannot fetch ./absent", self.finetune(model="./absent", status=2))
        self.assertIn("only 8 positions", self.finetune("--max-tokens", "9", status=2))
        for name, content, cause in (
            ("tokenizer.json", "{\n oops", "line 2 column 2"),
            ("config.json", "{\n oops", "line 2 column 2"),
            ("config.json", '{"model_type": "bert"}', 'model_type is "bert"'),
        ):
            (self.folder / "llama" / name).write_text(content)
            self.assertRegex(self.finetune(status=2), f"llama/{name}: .*{cause}")
