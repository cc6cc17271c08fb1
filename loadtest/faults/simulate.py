"""Runs several real engines through seeded faults, and compares them with a plain replay."""

import argparse
import asyncio
import logging
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

from loadtest.faults.scenario import HEAVY_ROWS, STEPS, Simulation, poisonable
from loadtest.faults.world import SimulatedLoop, SimulatedRedis
from loadtest.service import RedisServer
from rillet.engine.admission import HEAVY
from rillet.engine.model import Model
from rillet.learners.base import Cost


def _cost_by_rows(model, part):
    return Cost(HEAVY.seconds * (sum(part.sizes) + 1) / HEAVY_ROWS)


@contextmanager
def simulator(folder):
    """Yields a function that runs one seed, and returns how often each thing happened."""
    with ExitStack() as stack:
        # A rewrite would come at a time that no seed fixes.
        config = {"appendfsync": "no", "auto_aof_rewrite_percentage": 0, "rdbcompression": "no"}
        server = stack.enter_context(RedisServer(folder, **config))
        # Only Redis's files then stand between a worker and a read that is not current.
        stack.enter_context(patch("rillet.engine.follower.RECHECK_S", float("inf")))
        stack.enter_context(patch.object(Model, "learn", poisonable(Model.learn)))
        # Otherwise measured times would decide where tasks take turns.
        stack.enter_context(patch("rillet.engine.meter.INLINE_UP_TO_S", float("inf")))
        # Small enough for payloads to take both of their ways.
        stack.enter_context(patch("rillet.store.log.INLINE_BYTES", 600))
        # The larger requests are then provisional.
        stack.enter_context(patch("rillet.engine.admission.cost_of", _cost_by_rows))
        yield partial(_run_seed, SimulatedRedis(server.client, server.folder))


def _run_seed(redis, seed, steps=STEPS):
    dice, faults = random.Random(seed), []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        simulation = Simulation(redis, dice)
        await simulation.run(steps)
        return simulation.faults.counts

    def note(record):
        if "trace" in vars(record) and record.error not in ("ArithmeticError", "Damaged"):
            faults.append(f"{record.msg}: {record.error}\n{record.trace}")

    redis.command("FLUSHALL")
    logger = logging.getLogger("rillet.engine.follower")
    logger.addFilter(note)
    try:
        with asyncio.Runner(loop_factory=partial(SimulatedLoop, dice)) as runner:
            counts = runner.run(run())
            assert not faults, faults[0]
        return counts
    except Exception as error:
        options = f"--first {seed} --seeds 1 --steps {steps}"
        error.add_note(f"Repeat it with: python -m loadtest.faults.simulate {options}")
        raise
    finally:
        logger.removeFilter(note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--steps", type=int, default=STEPS, help="for each client")
    options = parser.parse_args()
    logging.getLogger("rillet").addHandler(logging.NullHandler())
    counts, started = Counter(), time.process_time()
    with tempfile.TemporaryDirectory() as folder, simulator(folder) as run_seed:
        for done, seed in enumerate(range(options.first, options.first + options.seeds), 1):
            counts += run_seed(seed, options.steps)
            if done % 500 == 0:
                print(f"{done} seeds", flush=True)
    print(*(f"{times:8} {what}" for what, times in sorted(counts.items())), sep="\n")
    print(f"{options.seeds} seeds agreed, in {time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    main()
