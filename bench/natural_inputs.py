"""Photographs and prose for measuring agreement, from Debian packages that are unpacked, not installed.

Each package's /usr/share/doc/*/copyright names the authors and the licences. No photograph or document gives
both calibration samples and test inputs.
"""

from __future__ import annotations

import random
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from PIL import Image

T = TypeVar("T")
U = TypeVar("U")

PHOTOGRAPHS = {
    "lomiri-wallpapers-16.04": "share/backgrounds/*.jpg",
    "mate-backgrounds": "share/backgrounds/mate/nature/*.jpg",
    "plasma-workspace-wallpapers": "share/wallpapers/*/contents/images/2560x1600.jpg",
    "python3-skimage": "lib/python3/dist-packages/skimage/data/*",
}
DRAWINGS = ("analogpattern", "umang", "Autumn")
SCIKIT_IMAGE_PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "coins", "motorcycle_left", "rocket")
PROSE = {"python3.11-doc": "share/doc/python3.11/html/_sources/*/*.txt"}
PROSE_SECTIONS = ("extending", "faq", "howto", "reference", "tutorial", "using", "whatsnew")
SIDE = 224


@dataclass(frozen=True)
class Split(Generic[T]):
    calibration: list[T]
    test: list[T]

    def map(self, function: Callable[[T], U]) -> Split[U]:
        return Split([function(item) for item in self.calibration], [function(item) for item in self.test])


def unpacked(packages: dict[str, str], folder: Path) -> list[Path]:
    """The files that each package's pattern matches. A package is fetched once."""
    files = []
    for package, pattern in packages.items():
        if not (folder / package).exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
                subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
                Path(scratch, "usr").rename(folder / package)
        files += sorted((folder / package).glob(pattern))
    return files


def split(sources: list[Path]) -> Split[Path]:
    return Split(sources[::4], [source for i, source in enumerate(sources) if i % 4])


def is_photograph(path: Path) -> bool:
    if "skimage" in path.parts:
        return path.stem in SCIKIT_IMAGE_PHOTOGRAPHS
    return not any(name in str(path) for name in DRAWINGS)


def crops(photographs: list[Path], each: int) -> list[Image.Image]:
    """Seeded squares, of a half to all of each photograph's shorter side."""
    generator = random.Random(0)
    found = []
    for path in photographs:
        with Image.open(path) as file:
            file.draft("RGB", (2 * SIDE, 2 * SIDE))
            picture = file.convert("RGB")
        for _ in range(each):
            side = generator.uniform(0.5, 1) * min(picture.size)
            left, top = (generator.uniform(0, size - side) for size in picture.size)
            box = (left, top, left + side, top + side)
            found.append(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))
    return found


def pictures(folder: Path) -> Split[Image.Image]:
    sources = split([path for path in unpacked(PHOTOGRAPHS, folder) if is_photograph(path)])
    return Split(crops(sources.calibration, 6), crops(sources.test, 12))


def passages(documents: list[Path], count: int) -> list[str]:
    """Seeded paragraphs without markup. Every other one is cut to its first sentence."""
    paragraphs = [
        " ".join(block.split())
        for document in documents
        for block in document.read_text().split("\n\n")
        if re.fullmatch(r"[A-Z][\w\s,.;'\"()?-]{60,600}\.", block)
    ]
    chosen = random.Random(0).sample(paragraphs, count)
    return [text.split(". ")[0] if i % 2 else text for i, text in enumerate(chosen)]


def prose(folder: Path) -> Split[str]:
    sources = split([path for path in unpacked(PROSE, folder) if path.parent.name in PROSE_SECTIONS])
    return Split(passages(sources.calibration, 64), passages(sources.test, 300))
