"""Fine-tunes a published language model on a text file. Ctrl-C saves; run it again to resume."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import inputs
from inputs import InputError

HERE = Path(__file__).resolve().parent
PROGRAMS = {"llama": "llama", "mistral": "llama", "qwen2": "llama", "gpt2": "gpt2"}
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_MAX_TOKENS = 256
PROMPT_TOKENS = 12
# The trainer's flags that this script sets, or gives another meaning.
OWN_FLAGS = ("--help", "--model", "--tokens", "--output", "--prompt", "--decoder", "--model-name")


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """Also returns the flags that are left for the trainer."""
    parser = argparse.ArgumentParser(
        prog="scripts/finetune.sh", description=__doc__, add_help=False, allow_abbrev=False
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="a UTF-8 file; give it before any flag")
    add("--model", default=DEFAULT_MODEL, help=f"a folder or a Hub name; default: {DEFAULT_MODEL}")
    add("--output", help="the folder to write; default: tuned, or tuned-lora with --lora")
    add("--max-tokens", type=int, help=f"in each sequence; default: {DEFAULT_MAX_TOKENS}")
    add("--prompt", help="what the samples continue; default: the start of the text")
    add("-h", "--help", action="store_true", help="show this")
    add("--build", type=Path, default=HERE.parents[1] / "build/release", help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if arguments.help:
        print(parser.format_help())
        print_trainer_flags(arguments.build)
        sys.exit()
    if arguments.text is None:
        parser.error("name the text file to learn")
    if arguments.max_tokens is not None and arguments.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    return arguments, flags


def print_trainer_flags(build: Path) -> None:
    print("flags of the trainer, with their defaults for a Llama-style model:")
    lines = subprocess.check_output([build / "examples/llama/llama", "--help"], text=True)
    shown = False
    for line in lines.splitlines():
        if line.lstrip().startswith("-"):
            shown = not set(OWN_FLAGS) & set(line.replace(",", " ").split()[:2])
        if shown:
            print(line)


def find_model(model: str) -> tuple[Path, str]:
    """Returns its folder, and the program that trains it."""
    is_local = Path(model).is_dir()
    # The architecture is checked before the weights are fetched.
    folder = Path(model) if is_local else inputs.download(model, ["config.json"])
    kind = inputs.read_config(folder).get("model_type")
    if str(kind) not in PROGRAMS:
        raise InputError(
            f"{folder / 'config.json'}: model_type is {json.dumps(kind)}, which is not "
            f"implemented.\nChoose a model of one of these types: {', '.join(PROGRAMS)}."
        )
    return (folder if is_local else inputs.download(model)), PROGRAMS[str(kind)]


def limit_of(config: dict[str, Any], *keys: str) -> int:
    """The trainer reports a value that is missing or wrong."""
    return next((n for n in map(config.get, keys) if isinstance(n, int) and n > 0), sys.maxsize)


def tokenize(
    arguments: argparse.Namespace, text: str, folder: Path
) -> tuple[list[list[int]], list[int]]:
    """Returns the sequences and the prompt."""
    config = inputs.read_config(folder)
    positions = limit_of(config, "max_position_embeddings", "n_positions")
    max_tokens = arguments.max_tokens or min(DEFAULT_MAX_TOKENS, positions)
    if max_tokens > positions:
        raise InputError(
            f"{folder / 'config.json'}: the model has only {positions} positions.\n"
            "Lower --max-tokens."
        )
    tokenizer = inputs.read_tokenizer(folder)
    sequences = inputs.pack(arguments.text, text, tokenizer, max_tokens)
    vocabulary = limit_of(config, "vocab_size")
    if (largest := max(map(max, sequences))) >= vocabulary:
        raise InputError(
            f"{arguments.text}: its token {tokenizer.id_to_token(largest)!r} has id {largest}, but "
            f"vocab_size is {vocabulary} in {folder / 'config.json'}.\n"
            "Remove that token from the text, or use the model's own tokenizer.json."
        )
    if arguments.prompt is None:
        return sequences, sequences[0][: min(PROMPT_TOKENS, max_tokens // 2 + 1)]
    return sequences, tokenizer.encode(arguments.prompt).ids


def start_trainer(arguments: argparse.Namespace, flags: list[str]) -> NoReturn:
    """The trainer replaces this process, so it gets the signals and Python's memory is freed."""
    text = inputs.read_text(arguments.text)
    folder, name = find_model(arguments.model)
    sequences, prompt = tokenize(arguments, text, folder)
    count = sum(len(ids) - 1 for ids in sequences)
    print(f"{arguments.text}: {count} tokens for {arguments.model}", flush=True)

    output = arguments.output or ("tuned-lora" if "--lora" in flags else "tuned")
    decoder = shlex.join([sys.executable, str(HERE / "decode.py"), str(folder)])
    flags += [f"--model={folder}", f"--output={output}", f"--decoder={decoder}"]
    if not Path(arguments.model).is_dir():
        flags.append(f"--model-name={arguments.model}")
    if prompt:
        flags += ["--prompt", *map(str, prompt)]
    # The file has no name, so no copy of the text is left behind.
    with tempfile.TemporaryFile("w") as tokens:
        tokens.write(inputs.format_tokens(sequences))
        tokens.flush()
        os.set_inheritable(tokens.fileno(), True)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        program = arguments.build / "examples" / name / name
        os.execv(program, [str(program), *flags, f"--tokens=/dev/fd/{tokens.fileno()}"])


if __name__ == "__main__":
    try:
        start_trainer(*parse_arguments())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
