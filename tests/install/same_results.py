"""same_results.py EXPECTED FOLDER: fails unless the folders hold the same .npy files, up to rounding."""

import sys
from pathlib import Path

import numpy as np

expected, folder = map(Path, sys.argv[1:])
names = sorted(path.name for path in expected.iterdir())
assert names and names == sorted(path.name for path in folder.iterdir())
for name in names:
    wanted, got = np.load(expected / name), np.load(folder / name)
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    print(f"{folder / name}: relative error {error:.1e}")
    assert got.shape == wanted.shape and error < 1e-4
