#!/usr/bin/env python3
"""Draws the speed-ups of sets A, B and C from suite.py's JSON as one SVG bar chart, on standard output."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

TITLES = {"A": "Reference networks", "B": "Well-known architectures", "C": "Published models"}
COLOURS = ("#1f6fb2", "#8fc1e8")
TICKS = (0.75, 1, 1.5, 2, 3, 4, 6, 12)
LEFT, WIDTH, TOP, LINE = 190, 760, 50, 18

Speedups = dict[str, dict[int, float]]  # by model and thread count


def position(speedup: float) -> float:
    """On a logarithmic axis, so that a loss looks as large as the same gain."""
    return LEFT + (WIDTH - LEFT - 30) * math.log(speedup / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bars(speedups: dict[int, float], y: float) -> Iterator[str]:
    for index, (colour, speedup) in enumerate(zip(COLOURS, speedups.values(), strict=False)):
        start, end = sorted((position(1), position(speedup)))
        place = f'x="{start:.1f}" y="{y - 11 + 7 * index}"'
        yield f'<rect {place} width="{end - start:.1f}" height="7" fill="{colour}"/>'


def draw(sets: dict[str, Speedups]) -> Iterator[str]:
    height = TOP + LINE * sum(len(models) + 1 for models in sets.values()) + 10
    font = 'font-family="sans-serif" font-size="12"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {font}>'
    yield f'<rect width="{WIDTH}" height="{height}" fill="white"/>'
    yield text(
        10, 18, "Strop's speed over the best peer's; dark: one thread, light: two", 'font-weight="bold"'
    )
    for tick in TICKS:
        colour = "black" if tick == 1 else "#ddd"
        yield f'<path d="M{position(tick):.1f} {TOP - 6}V{height - 10}" stroke="{colour}"/>'
        yield text(position(tick), TOP - 10, f"{tick}x", 'text-anchor="middle"')
    y = TOP
    for name, models in sets.items():
        y += LINE
        yield text(10, y - 2, TITLES[name], 'font-weight="bold"')
        for model, speedups in models.items():
            y += LINE
            yield text(LEFT - 6, y, model, 'text-anchor="end"')
            yield from bars(speedups, y)
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    figures = json.loads(parser.parse_args().figures.read_text())
    sets: dict[str, Speedups] = {name: {} for name in TITLES if name in figures}
    for name, models in sets.items():
        for result in figures[name]:
            row = result["row"]
            models.setdefault(row["name"], {})[row["threads"]] = row["speedup"]
    print(*draw(sets), sep="\n")


if __name__ == "__main__":
    main()
