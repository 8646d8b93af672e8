#!/usr/bin/env python3
"""Times `strop classify` on a folder of camera-sized JPEGs, beside Pillow with ONNX Runtime.

The model takes 1x3x224x224, and both sides use the imagenet recipe. Strop's time is that of its whole
process, with the engine in the cache; the peer's leaves out its imports and the loading of its model. The
peer runs both as a plain loop and with a picture on each thread, and the faster way counts.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from runtimes import onnxruntime_session

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
CAMERA_SIZE = (4032, 3024)
TopFives = list[list[int]]


def write_photos(folder: Path, count: int) -> None:
    """Noise at several scales, which compresses as a photograph does. One in four is held upright."""
    random = np.random.default_rng(0)

    def layer(grain: int) -> Image.Image:
        shape = (CAMERA_SIZE[1] // grain, CAMERA_SIZE[0] // grain, 3)
        return Image.fromarray(random.integers(0, 256, shape, np.uint8)).resize(CAMERA_SIZE)

    scene = Image.blend(Image.blend(layer(400), layer(20), 0.3), layer(2), 0.15)
    for index in range(min(count, 4)):
        exif = Image.Exif()
        exif[0x0112] = 6 if index == 3 else 1
        scene.save(folder / f"{index:04}.jpg", quality=90, exif=exif)
    for index in range(4, count):
        os.link(folder / f"{index % 4:04}.jpg", folder / f"{index:04}.jpg")


def prepare(path: Path) -> NDArray[np.float32]:
    picture: Image.Image = Image.open(path)
    ImageOps.exif_transpose(picture, in_place=True)
    width, height = (side * 256 // min(picture.size) for side in picture.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    levels = np.asarray(picture.crop((left, top, left + 224, top + 224)).convert("RGB"), np.float32)
    return np.ascontiguousarray(((levels / 255 - MEAN) / STD).transpose(2, 0, 1)[None], np.float32)


def open_peer(model: Path, folder: Path, workers: int, threads: int) -> Callable[[], TopFives]:
    session = onnxruntime_session(model, threads)

    def top_five(path: Path) -> list[int]:
        scores = session.run(None, {session.get_inputs()[0].name: prepare(path)})[0][0]
        return [int(index) for index in np.argsort(-scores)[:5]]

    def run() -> TopFives:
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(top_five, sorted(folder.iterdir())))

    return run


def run_strop(program: str, model: Path, pictures: list[Path], threads: int) -> TopFives:
    options = ["--recipe", "imagenet", "--threads", str(threads), "--json", "-"]
    done = subprocess.run([program, "classify", model, *pictures, *options], capture_output=True, check=True)
    return [[each["class"] for each in one["predictions"]] for one in json.loads(done.stdout)["pictures"]]


def compare(program: str, model: Path, folder: Path, threads: int) -> None:
    paths = sorted(folder.iterdir())
    megabytes = sum(path.stat().st_size for path in paths) / len(paths) / 1e6
    print(f"{len(paths)} pictures of {megabytes:.1f} MB, {threads} threads")
    run_strop(program, model, paths[:threads], threads)
    contenders = {
        "Strop": lambda: run_strop(program, model, [folder], threads),
        "Pillow and ONNX Runtime, in a loop": open_peer(model, folder, 1, threads),
        "Pillow and ONNX Runtime, on threads": open_peer(model, folder, threads, 1),
    }
    seconds, answers = [], []
    for name, run in contenders.items():
        start = time.perf_counter()
        answers.append(run())
        seconds.append(time.perf_counter() - start)
        print(f"{name:<36} {seconds[-1]:6.2f} s")
    same = sum(ours == theirs for ours, theirs in zip(answers[0], answers[1], strict=True))
    print(
        f"Strop is {min(seconds[1:]) / seconds[0]:.2f}x as fast, with the same top five for {same} pictures"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--folder", type=Path, help="your own JPEGs, instead of generated ones")
    parser.add_argument("--count", type=int, default=200, help="how many to generate")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", default="build/release/strop")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as generated:
        if not arguments.folder:
            write_photos(Path(generated), arguments.count)
        compare(arguments.program, arguments.model, arguments.folder or Path(generated), arguments.threads)


if __name__ == "__main__":
    main()
