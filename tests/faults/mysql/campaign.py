"""Disturbs merges into a live MySQL or MariaDB site, and has the oracle judge each."""

import argparse
import os
import random
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import controls
import faults
from database import Server
from oracle import AUTO, BACK, FINISH, Violation, judge
from scenes import scenes
from stage import Stage
from writers import Writers

# In seconds: how long a statement may have been running when a fault strikes during it.
LONGEST_DELAY = 0.002


def share(possible, runs, seed):
    """Each kind gets its part of `runs`. Few statements write, so those get half of that."""
    generator, keyed = random.Random(seed), []
    for kind, weight in faults.SHARES.items():
        own = [it for it in possible if it.kind == kind]
        groups = [
            [it for it in own if it.is_at_a_write() == side] for side in (True, False)
        ]
        groups = [it for it in groups if it]
        for group in groups:
            generator.shuffle(group)
            step = len(groups) / weight
            keyed += [
                ((at + generator.random()) * step, it) for at, it in enumerate(group)
            ]
    return [fault for _, fault in sorted(keyed, key=lambda it: it[0])[:runs]]


def attempt(stage, fault, seed, tally):
    generator, answer = random.Random(f"{seed} {fault}"), None
    delay = generator.uniform(0, LONGEST_DELAY)
    recovery = generator.choice([AUTO, AUTO, BACK, FINISH])
    stage.restore(fault.scene.start)
    with Writers(stage.server) as writers:
        try:
            answer = fault.run(stage, delay)
            if answer is None:
                return "not reached"
            outcome = judge(stage, fault.scene, writers, answer, recovery)
        except Violation as violation:
            print(
                f"FAIL: {fault}\n  {answer}\n  (`{recovery}`) {violation}", flush=True
            )
            outcome = "violation"
        finally:
            stage.server.revive()
    tally["acknowledged writes"] += len(writers.acknowledged)
    return outcome


def campaign(stage, options):
    print(stage.server.query("SELECT VERSION()")[0][0])
    broken = []
    built = list(scenes(stage, options.driver.resolve(), broken.append))
    for violation in broken:
        print(f"FAIL: {violation}", flush=True)
    if not options.only:
        controls.check(stage, built)
    possible = [fault for scene in built for fault in faults.all_of(scene)]
    possible = [it for it in possible if re.search(options.only, str(it))]
    tally, kinds, outcomes = Counter(), Counter(), Counter()
    for fault in share(possible, None, options.seed):
        if kinds.total() == options.runs:
            break
        outcome = attempt(stage, fault, options.seed, tally)
        outcomes[outcome] += 1
        # Beside the writers, a run may take another way than the undisturbed one.
        kinds[fault.kind] += outcome != "not reached"
        if options.verbose:
            print(f"{outcome}: {fault}", flush=True)
    for kind, count in Counter(it.kind for it in possible).items():
        print(f"{kind}: {kinds[kind]} of {count}")
    seconds = sum(os.times()[:4]) + stage.server.cpu_seconds()
    print(f"{kinds.total()} faults in {len(built)} scenes, {seconds:.0f} CPU seconds")
    print(dict(outcomes), dict(tally))
    is_vacuous = (
        not tally["acknowledged writes"] or outcomes["not reached"] > kinds.total() / 10
    )
    return not (broken or outcomes["violation"] or is_vacuous)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the SQLite plugin's folder")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the faults' names")
    parser.add_argument(
        "--verbose", action="store_true", help="name each fault and its outcome"
    )
    options = parser.parse_args()
    binary = shutil.which(os.environ.get("FORKPRESS", "forkpress"))
    if not binary:
        parser.error("set FORKPRESS to the binary")
    # The server must be stopped then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(
        dir=os.environ.get("FAULTS_TMPDIR", "/dev/shm")
    ) as folder:
        folder = Path(folder).resolve()
        server = Server(folder / "server")
        try:
            return (
                0
                if campaign(Stage(folder, server, os.path.abspath(binary)), options)
                else 1
            )
        finally:
            server.script("kill")


if __name__ == "__main__":
    sys.exit(main())
