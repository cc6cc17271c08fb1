"""Compiles every kernel once, before any worker needs it."""

import logging
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
import xxhash

from rillet.cache import KERNEL_CACHE

MAX_COMPILERS = 4
SLOWEST_KINDS = "classifier", "recommender", "anomaly", "bandit", "clusterer", "graph", "pca", "nmf"
"""They go first, and the others then find most of their kernels in the cache."""
logger = logging.getLogger(__name__)


def _marker() -> str:
    """Named for all that makes Numba compile again."""
    sources = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        sources.update(path.read_bytes())
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features()
    sources.update(repr((sys.version, version("numba"), processor)).encode())
    return f"compiled-{sources.hexdigest()}"


def _can_hold(folder: Path, marker: str) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK) or os.access(folder / marker, os.R_OK)


def _compile(kind: str) -> str:
    from rillet.engine.warm import warm_learner
    from rillet.events.decode import warm_tables
    from rillet.learners.registry import algorithms_of

    for algorithm in algorithms_of(kind):
        warm_learner(kind, algorithm)
    warm_tables()
    return kind


def compile_kernels(data_dir: Path | None = None) -> None:
    """Under a read-only root, the data directory takes the place of the user's cache."""
    name, folders = _marker(), [KERNEL_CACHE, *([data_dir / "kernels"] if data_dir else [])]
    folder = next((folder for folder in folders if _can_hold(folder, name)), None)
    if folder is None:
        advice = "set NUMBA_CACHE_DIR to a folder that can be written"
        logger.warning("Each worker will compile each learner at its first use: %s", advice)
        return
    os.environ["NUMBA_CACHE_DIR"], marker = str(folder), folder / name
    if marker.exists():
        return
    from rillet.learners.registry import KINDS

    logger.info("Compiling the learners for this machine. This takes a minute or two, once")
    compilers = min(os.cpu_count() or 1, MAX_COMPILERS)
    with ProcessPoolExecutor(compilers, multiprocessing.get_context("spawn")) as pool:
        kinds = dict.fromkeys([*SLOWEST_KINDS, *KINDS])
        jobs = as_completed([pool.submit(_compile, kind) for kind in kinds])
        for done, job in enumerate(jobs, 1):
            logger.info("Compiled %s (%d of %d)", job.result(), done, len(KINDS))
    marker.touch()
