"""Prints token ids as text, for the examples' --decoder: decode.py MODEL-FOLDER ID..."""

from __future__ import annotations

import re
import signal
import sys
from pathlib import Path

import inputs

# A model may write any character, and a terminal would act on these.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer.
    tokenizer = inputs.read_tokenizer(Path(sys.argv[1]))
    text = tokenizer.decode([int(word) for word in sys.argv[2:]], skip_special_tokens=False)
    lines = CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text).strip("\n").split("\n")
    sys.stdout.buffer.write("".join(f"  | {line}\n" for line in lines).encode())


if __name__ == "__main__":
    main()
