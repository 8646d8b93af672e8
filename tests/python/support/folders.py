"""Where the tests find things."""

from pathlib import Path

import strop

ROOT = Path(__file__).parents[3]
BUILD = Path(strop.__file__).parents[2]
# Files that earlier releases wrote, which every later one must open.
RELEASED = ROOT / "tests" / "python" / "released"
