"""Prints Markdown tables of speed and scale: `python -m loadtest.speed`. Needs wrk."""

import argparse
import importlib
import shutil

from loadtest.speed.harness import Plan

SECTIONS = ["versus", "scale", "lists", "choosing", "loops", "clients", "matrix", "backfill"]


def print_row(cells):
    spelled = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
    print("|", " | ".join(spelled), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--section", action="append", choices=SECTIONS, help="default: all")
    parser.add_argument("--only", default="", help="only rows whose names hold this text")
    parser.add_argument("--rounds", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--seconds", type=int, default=3, help="length of each run")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not on PATH")
    for name in arguments.section or SECTIONS:
        section = importlib.import_module(f"loadtest.speed.{name}")
        print(f"\n{section.__doc__}\n")
        print_row(section.COLUMNS)
        print_row(["---"] * len(section.COLUMNS))
        for row in section.run(Plan(arguments.rounds, arguments.seconds, arguments.only)):
            print_row(row)


if __name__ == "__main__":
    main()
