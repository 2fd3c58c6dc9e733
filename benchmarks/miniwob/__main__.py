"""Counts the tasks that are solved on every seed: `python -m benchmarks.miniwob [task ...]`."""

import argparse
import time

import anyio

from tests.sites import miniwob

from .harness import play
from .solvers import SOLVERS, UNSOLVED


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.miniwob", description=__doc__)
    parser.add_argument("tasks", nargs="*", help="all of them, unless some are named")
    parser.add_argument("--seeds", default="1,2,3", help="with commas between them")
    parser.add_argument("--at-once", type=int, default=3, help="how many sessions run together")
    parser.add_argument("--trace", action="store_true", help="show the calls of each failure")
    options, began = parser.parse_args(), time.monotonic()
    seeds = options.seeds.split(",")
    with miniwob() as site:
        known = sorted(path.stem for path in site.root.glob("miniwob/*.html"))
        if unknown := set(options.tasks) - set(known):
            parser.error(f"MiniWoB has no task called {', '.join(sorted(unknown))}.")
        tasks = options.tasks or known
        solvers = {task: SOLVERS[task] for task in tasks if task in SOLVERS}
        episodes = anyio.run(play, site.root, solvers, seeds, options.at_once)
    if options.trace:
        print(*(episode.trace for episode in episodes if not episode.solved), sep="\n\n")
    report(tasks, episodes)
    calls, seconds = sum(len(episode.calls) for episode in episodes), time.monotonic() - began
    print(f"\n{len(episodes)} episodes on seeds {options.seeds}, {calls} calls, {seconds:.0f} s")


def report(tasks, episodes):
    partial, unsolved = {}, {}
    for task in tasks:
        own = [episode for episode in episodes if episode.task == task]
        if not own:
            unsolved[task] = UNSOLVED.get(task, "it has no solver")
        elif failed := [episode for episode in own if not episode.solved]:
            unsolved[task] = "; ".join(f"seed {each.seed}: {each.outcome}" for each in failed)
        elif any(episode.reward < 1 for episode in own):
            partial[task] = ", ".join(f"{episode.reward:.3f}" for episode in own)
    print(f"Solved {len(tasks) - len(unsolved)} of {len(tasks)}, none of them from a screenshot.")
    for title, rows in (("Of those, with partial reward", partial), ("Unsolved", unsolved)):
        if rows:
            print(f"\n{title}: {len(rows)}")
            print(*(f"  {task:28} {told}" for task, told in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
