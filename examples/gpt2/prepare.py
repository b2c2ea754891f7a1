#!/usr/bin/env python3
"""Fetches a GPT-2 model from the Hugging Face Hub, and turns a text into its token ids."""

from __future__ import annotations

import argparse
import random
import re
import sys
from pathlib import Path

try:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
except ImportError as missing:
    sys.exit(f"error: {missing}. Run: pip install huggingface_hub tokenizers")

FILES = ("config.json", "model.safetensors", "tokenizer.json")
# The GNU General Public License, by the Free Software Foundation. Debian and Ubuntu install it.
DEFAULT_TEXT = Path("/usr/share/common-licenses/GPL-3")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, help="gets tokens.txt, and the model's files unless it has them")
    add("--model", default="distilbert/distilgpt2", help="its name on the Hub")
    add("--text", type=Path, default=DEFAULT_TEXT, help="UTF-8, with blank lines after paragraphs")
    add("--max-tokens", type=int, default=128, help="longer paragraphs are split")
    arguments = parser.parse_args()
    if arguments.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    return arguments


def read_paragraphs(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"error: cannot read {path}: {error}. Pass a UTF-8 file with --text.")
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]
    if not paragraphs:
        sys.exit(f"error: {path} holds no text. Pass another file with --text.")
    return paragraphs


def fetch(model: str, folder: Path) -> None:
    for name in FILES:
        if (folder / name).exists():
            continue
        try:
            hf_hub_download(model, name, local_dir=folder)
        except Exception as error:  # The client's errors have no common base.
            sys.exit(
                f"error: cannot fetch {name} of {model}: {error}\n"
                f"Check the name and the network, or put {', '.join(FILES)} in {folder}."
            )


def main() -> None:
    arguments = parse_arguments()
    paragraphs = read_paragraphs(arguments.text)
    fetch(arguments.model, arguments.folder)
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    boundary = tokenizer.token_to_id("<|endoftext|>")

    sequences = []
    for paragraph in paragraphs:
        ids = [boundary, *tokenizer.encode(paragraph).ids]
        # Pieces overlap by one id, since a sequence's first is not predicted.
        for start in range(0, len(ids) - 1, arguments.max_tokens):
            sequences.append(ids[start : start + arguments.max_tokens + 1])
    random.Random(0).shuffle(sequences)

    path = arguments.folder / "tokens.txt"
    path.write_text("".join(" ".join(map(str, ids)) + "\n" for ids in sequences))
    counts = [len(ids) - 1 for ids in sequences]
    print(f"{path}: {len(counts)} sequences of {min(counts)} to {max(counts)} tokens")


if __name__ == "__main__":
    main()
