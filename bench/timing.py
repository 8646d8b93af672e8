"""The loop that times calls for the benchmarks."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Sequence

LEAST_CALLS = 5


def median_seconds(calls: Sequence[Callable[[], object]], seconds: float) -> float:
    """Makes the calls in turn for so long. The first one warms up, and does not count."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    for call in itertools.cycle(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if start > deadline and len(times) >= LEAST_CALLS:
            break
    return statistics.median(times[1:])
