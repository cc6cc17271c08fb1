"""Compiles every kernel once, before any worker needs it."""

import logging
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
import xxhash

from rillet.cache import KERNEL_CACHE

MAX_COMPILERS = 4
SLOWEST_KINDS = "classifier", "recommender", "anomaly", "clusterer"
"""They go first, and the other kinds then find most of their kernels in the cache."""
logger = logging.getLogger(__name__)


def _marker() -> Path:
    """Named for all that makes Numba compile again."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    stamps = [(str(path), path.stat().st_mtime_ns) for path in sources]
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features()
    build = sys.version, version("numba"), processor, stamps
    return KERNEL_CACHE / f"compiled-{xxhash.xxh3_64_hexdigest(repr(build).encode())}"


def _compile(kind: str) -> str:
    from rillet.engine.warm import warm_learner
    from rillet.events.decode import warm_tables
    from rillet.learners.registry import ALGORITHMS

    for algorithm in ALGORITHMS[kind]:
        warm_learner(kind, algorithm)
    warm_tables()
    return kind


def compile_kernels() -> None:
    marker = _marker()
    if marker.exists():
        return
    from rillet.learners.registry import ALGORITHMS

    logger.info("Compiling the learners for this machine. This takes a minute or two, once")
    compilers = min(os.cpu_count() or 1, MAX_COMPILERS)
    with ProcessPoolExecutor(compilers, multiprocessing.get_context("spawn")) as pool:
        kinds = dict.fromkeys([*SLOWEST_KINDS, *ALGORITHMS])
        jobs = as_completed([pool.submit(_compile, kind) for kind in kinds])
        for done, job in enumerate(jobs, 1):
            logger.info("Compiled %s (%d of %d)", job.result(), done, len(ALGORITHMS))
    marker.touch()
