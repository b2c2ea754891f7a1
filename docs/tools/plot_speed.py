#!/usr/bin/env python3
"""Draws the README's plot: plot_speed.py RESULTS.json... > docs/speed.svg

Each bar is the best peer's time over accrue's, for a one-thread or GPU training step of
`accrue bench`. Give it one file for each processor.
"""

import json
import re
import sys
from html import escape
from pathlib import Path

STEPS = {
    "step cpu mlp-784-256-128-10 batch=8 threads=1": "MLP, micro-batches of 8",
    "step cpu mlp-784-256-128-10 batch=256 threads=1": "MLP, one batch of 256",
    "networks cpu convnet batch=4 threads=1": "small CNN, micro-batches of 4",
    "networks cpu resnet18 batch=8 threads=1": "ResNet-18, micro-batches of 8",
    "networks cpu lstm batch=16 threads=1": "LSTM",
    "transformer cpu step f32 width=576 tokens=16x24 threads=1": "Llama, float32, 16 x 24 tokens",
    "transformer cpu step f32 width=576 tokens=2x768 threads=1": "Llama, float32, 2 x 768 tokens",
    "transformer cpu step bf16 width=576 tokens=16x24 threads=1": "Llama, bfloat16, 16 x 24 tokens",
    "transformer cpu step bf16 width=576 tokens=2x768 threads=1": "Llama, bfloat16, 2 x 768 tokens",
    "gpu cuda:0 gpt2-captured bf16 width=768 tokens=32x1x128": "GPT-2, 32 x 128 tokens, vs eager",
    "gpu cuda:0 lora bf16 width=768 tokens=4x1x2048": "LoRA, 4 x 2,048 tokens, vs eager",
    "gpu cuda:0 gpt2 bf16 width=768 tokens=4x16x1024": "GPT-2, 64 x 1,024 tokens",
}
ROW, AXIS, WIDTH = 20, 260, 720
AHEAD, BEHIND = "#2f7ed8", "#c0392b"


def ratios_in(files: list[str]) -> dict[str, dict[str, tuple[float, bool]]]:
    """By processor, and then by case: the ratio, and whether both of its rows were stable."""
    ratios: dict[str, dict[str, tuple[float, bool]]] = {}
    for file in files:
        results = json.loads(Path(file).read_text())
        for case in results["cases"]:
            timed = [(row["role"], row["figures"]) for row in case["rows"] if row["figures"]]
            peers = [figures for role, figures in timed if role == "peer"]
            if case["name"] not in STEPS or not peers:
                continue
            device = case["axes"]["device"]
            name = re.sub(r"\(R\)|,.*", "", results["hardware"][device])
            found = ratios.setdefault(f"{name}, one thread" if device == "cpu" else name, {})
            ours, best = dict(timed)["accrue"], min(peers, key=lambda peer: peer["median"])
            found[case["name"]] = best["median"] / ours["median"], best["stable"] and ours["stable"]
    return ratios


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def main() -> None:
    ratios = ratios_in(sys.argv[1:])
    scale = (WIDTH - AXIS - 50) / max(max(found.values())[0] for found in ratios.values())
    title = "Speed of a training step, as a multiple of PyTorch's"
    parts, y = [text(10, ROW, title, 'font-size="15"')], ROW + 6
    for processor, found in ratios.items():
        y += ROW
        parts.append(text(10, y, processor, 'font-weight="bold"'))
        for name in filter(found.__contains__, STEPS):
            y += ROW
            ratio, stable = found[name]
            parts += [
                text(AXIS - 8, y, STEPS[name], 'text-anchor="end"'),
                f'<rect x="{AXIS}" y="{y - 12}" width="{ratio * scale:.0f}" height="15" '
                f'fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
                text(AXIS + max(ratio, 1) * scale + 6, y, f"{'' if stable else '~'}{ratio:#.2g}x"),
            ]
    even = AXIS + scale
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 2 * ROW}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *parts,
        f'<path d="M{even:.0f} {2 * ROW + 10}V{y + 10}" stroke="black" stroke-dasharray="3"/>',
        text(even, y + ROW + 4, "PyTorch", 'text-anchor="middle"'),
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
