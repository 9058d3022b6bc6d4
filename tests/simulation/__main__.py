import argparse
import contextlib
import functools
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from tests.simulation.planted import PLANTED
from tests.simulation.search import search


def with_fault(name, seeds):
    with contextlib.ExitStack() as stack:
        for target, replacement in PLANTED[name].items():
            stack.enter_context(mock.patch(f"polar_async.{target}", replacement))
        return search(seeds)


def find_planted_faults(seeds, processes):
    """Returns how many were missed."""
    missed = 0
    for name, found in zip(PLANTED, processes.map(functools.partial(with_fault, seeds=seeds), PLANTED), strict=True):
        print(f"{name}: {found[0] if found else 'NOT FOUND'}", flush=True)
        missed += not found
    return missed


def find_failures(seeds, processes, count, most):
    found = processes.map(functools.partial(search, most=most), [seeds[number::count] for number in range(count)])
    failures = [failure for share in found for failure in share]
    print(*failures, f"{len(failures)} failures in {len(seeds):,} histories.", sep="\n")
    return len(failures)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    parser.add_argument("--failures", type=int, default=1, help="Each process stops after this many.")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--planted", action="store_true", help="Put in each known fault, and see that it is found.")
    options = parser.parse_args()
    seeds, began = range(options.first, options.first + options.histories), time.monotonic()
    with ProcessPoolExecutor(options.processes) as processes:
        if options.planted:
            wrong = find_planted_faults(seeds, processes)
        else:
            wrong = find_failures(seeds, processes, options.processes, options.failures)
    print(f"It took {time.monotonic() - began:.0f} s.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
