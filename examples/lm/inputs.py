"""Fetches a model's files and turns text into token ids. Neither needs PyTorch."""

from __future__ import annotations

import io
import json
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

INSTALL = f"Run: pip install -r {Path(__file__).with_name('requirements.txt')}"

try:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars
    from tokenizers import Tokenizer, __version__
except ImportError as missing:
    sys.exit(f"error: {missing}. {INSTALL}")
if not __version__.startswith("0."):
    sys.exit(f"error: tokenizers {__version__} is too new. {INSTALL}")

MODEL_FILES = (
    "added_tokens.json",
    "chat_template.jinja",
    "*config.json",
    "merges.txt",
    "model*.safetensors",
    "model.safetensors.index.json",
    "special_tokens_map.json",
    "tokenizer.*",
    "vocab.json",
)


class InputError(Exception):
    """A failure that is reported without a traceback."""


def download(model: str, files: Sequence[str] = MODEL_FILES, folder: Path | None = None) -> Path:
    """Fetches into Hugging Face's cache, or into `folder`, whose own files are kept."""
    if not sys.stderr.isatty():
        disable_progress_bars()
    kept = ["*/*", *(path.name for path in (folder.glob("*") if folder else ()))]
    try:
        return Path(
            snapshot_download(
                model, allow_patterns=list(files), ignore_patterns=kept, local_dir=folder
            )
        )
    except Exception as error:  # The client's errors have no common base.
        raise InputError(
            f"cannot fetch {model} from the Hugging Face Hub: {error}\n"
            "Check the name and the network, or use a folder that holds the model's files."
        ) from error


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.\nPass the folder of a model.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}.\nCorrect the JSON, or download it again.") from error
    if not isinstance(config, dict):
        raise InputError(f"{path}: this is not a JSON object.\nDownload it again.")
    return config


def read_tokenizer(folder: Path) -> Tokenizer:
    path = folder / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # It is all that the library raises.
        raise InputError(
            f"{path}: cannot read it: {error}.\n"
            "Download it again, or write it with AutoTokenizer's save_pretrained."
        ) from error
    # A published file may have either turned on, and would then cut the text short.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def read_text(path: Path) -> str:
    """Without any byte-order mark, and with Unix line ends."""
    try:
        data = path.read_bytes()
        text = io.TextIOWrapper(io.BytesIO(data), encoding=json.detect_encoding(data)).read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.\nPass a text file.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}: line {line} is not valid {error.encoding.upper()}.\nSave the file as UTF-8."
        ) from error
    if not text.strip():
        raise InputError(f"{path}: it holds no text.\nPass a file with the text to learn.")
    return text


def cut(ids: list[int], max_tokens: int) -> list[list[int]]:
    """The pieces overlap by one id, since a sequence's first is not predicted."""
    return [ids[start : start + max_tokens + 1] for start in range(0, len(ids) - 1, max_tokens)]


def pack(path: Path, text: str, tokenizer: Tokenizer, max_tokens: int) -> list[list[int]]:
    """Cuts the whole text into sequences. If the model has a start token, each begins with it."""
    start = tokenizer.encode("").ids[:1]
    ids = start + tokenizer.encode(text, add_special_tokens=False).ids
    if len(ids) < 2:
        raise InputError(f"{path}: it has no second token to predict.\nPass a longer text.")
    return [start + piece[len(start) :] for piece in cut(ids, max_tokens)]


def format_tokens(sequences: list[list[int]]) -> str:
    """The token file of the C++ programs. Its order is shuffled, and always the same."""
    lines = [" ".join(map(str, ids)) + "\n" for ids in sequences]
    random.Random(0).shuffle(lines)
    return "".join(lines)
