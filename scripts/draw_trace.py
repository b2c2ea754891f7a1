#!/usr/bin/env python3
"""Draws the JSON of an autograd::Trace as SVG: draw_trace.py trace.json > trace.svg

Time runs downwards, in the order in which the host queued the work, and is not to scale.
"""

from __future__ import annotations

import json
import sys
from html import escape
from typing import Any

Event = dict[str, Any]

LANE_WIDTH, BOX_WIDTH, ROW_HEIGHT, TOP = 330, 270, 22, 44
COLOURS = {"node": "#e4e8ee", "adopted": "#d3efd9", "fused": "#ffe7b3"}
OTHER_SUM = "#cfe3ff"
ARROW = "#c0392b"


def is_shown(event: Event) -> bool:
    """Leaves out what only passes a gradient on."""
    if event["ph"] != "X":
        return event["ph"] in ("s", "f")
    if event["cat"] == "accumulation":
        return not (event["name"].startswith("input ") and event["args"]["action"] == "adopted")
    return bool(event["cat"] == "node" and event["name"] != "AccumulateGrad")


def box(event: Event, x: float, y: float) -> str:
    action = event["args"].get("action")
    text = f"{event['name']}: {action}" if action else event["name"]
    return (
        f'<rect x="{x - BOX_WIDTH / 2}" y="{y}" width="{BOX_WIDTH}" height="{ROW_HEIGHT - 4}" '
        f'rx="4" fill="{COLOURS.get(action or "node", OTHER_SUM)}"/>'
        f'<text x="{x}" y="{y + 13}">{escape(text)}</text>'
    )


def draw(events: list[Event]) -> str:
    names = sorted((e["args"]["name"], e["tid"]) for e in events if e["ph"] == "M")
    centre = {tid: (i + 0.5) * LANE_WIDTH for i, (_, tid) in enumerate(names)}
    boxes, arrows, tails = [], [], {}
    y = TOP
    for event in sorted(filter(is_shown, events), key=lambda e: e["ts"]):
        x = centre[event["tid"]]
        if event["ph"] == "X":
            boxes.append(box(event, x, y))
        elif event["ph"] == "s":
            tails[event["id"]] = (x, y + 1)
        else:
            x0, y0 = tails[event["id"]]
            arrows.append(
                f'<circle cx="{x0}" cy="{y0}" r="2.5" fill="{ARROW}"/>'
                f'<path d="M{x0} {y0}H{(x0 + x) / 2}V{y + 1}H{x}" fill="none" stroke="{ARROW}" '
                'marker-end="url(#head)"/>'
            )
        y += ROW_HEIGHT if event["ph"] == "X" else 8

    width, height = len(names) * LANE_WIDTH, y + 10
    lanes = [
        f'<text x="{centre[tid]}" y="24" font-weight="bold">{escape(name)}</text>'
        f'<path d="M{centre[tid]} 32V{height}" stroke="#bbb"/>'
        for name, tid in names
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            'font-family="sans-serif" font-size="11" text-anchor="middle">',
            '<marker id="head" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
            f'<path d="M0 0L8 4L0 8z" fill="{ARROW}"/></marker>',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *lanes,
            *boxes,
            *arrows,
            "</svg>",
        ]
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        with open(sys.argv[1], encoding="utf-8") as file:
            print(draw(json.load(file)["traceEvents"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"error: {sys.argv[1]} is not a readable trace: {error}")


if __name__ == "__main__":
    main()
