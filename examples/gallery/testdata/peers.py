"""Times OpenBLAS and SimSIMD for the gallery's benchmarks.

Each line of input is a kernel's name and its sizes. Each answer is the nanoseconds of one call.
"""

import functools
import sys
import time
from collections.abc import Callable

import numpy as np
import simsimd

WINDOW_NS = 20_000_000


def timed(call: Callable[[], object]) -> int:
    calls, start = 0, time.perf_counter_ns()
    while time.perf_counter_ns() - start < WINDOW_NS:
        call()
        calls += 1
    return (time.perf_counter_ns() - start) // calls


@functools.cache
def prepare(name: str, *sizes: int) -> Callable[[], object]:
    random = np.random.default_rng(1)
    if name == "Gemm":
        m, n, k = sizes
        a, b, c = (
            random.random(shape, np.float32) for shape in ((m, k), (k, n), (m, n))
        )
        return lambda: np.matmul(a, b, out=c)
    metric, dtype = {"Dots": ("dot", "int8"), "L2": ("sqeuclidean", "float32")}[name]
    vectors = random.integers(-128, 128, sizes).astype(dtype)
    query = vectors[:1].copy()
    ways: list[Callable[[], object]] = [
        lambda: getattr(simsimd, metric)(vectors, query),
        lambda: simsimd.cdist(query, vectors, metric, threads=1),
        lambda: simsimd.cdist(vectors, query, metric, threads=1),
    ]
    return min(ways, key=lambda way: min(timed(way) for _ in range(5)))


for line in sys.stdin:
    kernel, *numbers = line.split()
    print(timed(prepare(kernel, *map(int, numbers))), flush=True)
