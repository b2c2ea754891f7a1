#!/usr/bin/env python3
"""Fetches a model from the Hugging Face Hub, and turns a text into its token ids."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

import inputs

# The GNU General Public License, by the Free Software Foundation. Debian and Ubuntu install it.
DEFAULT_TEXT = Path("/usr/share/common-licenses/GPL-3")
BOUNDARY = "<|endoftext|>"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, help="gets tokens.txt, and the model's files unless it has them")
    add("--model", default="distilbert/distilgpt2", help="its name on the Hub")
    add("--text", type=Path, default=DEFAULT_TEXT, help="UTF-8, with blank lines after paragraphs")
    add("--max-tokens", type=int, default=128, help="longer sequences are split")
    add("--pack", action="store_true", help="keep the text as it is, in place of paragraphs")
    arguments = parser.parse_args()
    if arguments.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    return arguments


def has_model(folder: Path) -> bool:
    weights = ("model.safetensors", "model.safetensors.index.json")
    return all((folder / name).exists() for name in ("config.json", "tokenizer.json")) and any(
        (folder / name).exists() for name in weights
    )


def prepare(arguments: argparse.Namespace) -> None:
    text = inputs.read_text(arguments.text)
    if not has_model(arguments.folder):
        inputs.download(arguments.model, folder=arguments.folder)
    tokenizer = inputs.read_tokenizer(arguments.folder)

    if arguments.pack:
        sequences = inputs.pack(arguments.text, text, tokenizer, arguments.max_tokens)
    else:
        boundary = tokenizer.token_to_id(BOUNDARY)
        if boundary is None:
            raise inputs.InputError(
                f"{arguments.folder}/tokenizer.json: it has no {BOUNDARY} to start a paragraph "
                "with.\nPass --pack."
            )
        sequences = []
        for paragraph in re.split(r"\n\s*\n", text):
            ids = tokenizer.encode(" ".join(paragraph.split())).ids
            sequences += inputs.cut([boundary, *ids], arguments.max_tokens)

    path = arguments.folder / "tokens.txt"
    path.write_text(inputs.format_tokens(sequences))
    counts = [len(ids) - 1 for ids in sequences]
    print(f"{path}: {len(counts)} sequences of {min(counts)} to {max(counts)} tokens")


if __name__ == "__main__":
    try:
        prepare(parse_arguments())
    except (inputs.InputError, OSError) as error:
        sys.exit(f"error: {error}")
