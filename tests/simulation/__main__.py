import argparse
import functools
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.search import search

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    parser.add_argument("--failures", type=int, default=1, help="Each process stops after this many.")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds, began = range(options.first, options.first + options.histories), time.monotonic()
    shares = [seeds[number :: options.processes] for number in range(options.processes)]
    with ProcessPoolExecutor(options.processes) as processes:
        found = processes.map(functools.partial(search, most=options.failures), shares)
        failures = [failure for share in found for failure in share]
    print(*failures, f"{len(failures)} failures. {len(seeds):,} histories, {time.monotonic() - began:.0f} s.", sep="\n")
    sys.exit(bool(failures))
