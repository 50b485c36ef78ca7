"""`make chaos`: python -m chaos SEED FAULTS MODE"""

import os
import shutil
import signal
import statistics
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path

from chaos import checks
from chaos.run import running
from tests.support.machine import private_engine, why_no_engine


def main(seed, count, mode="team"):
    tell = partial(print, file=sys.stdout, flush=True)
    obstacle = why_no_engine()
    where = f"the local sandbox, with no engine restarts: {obstacle}" if obstacle else "Docker"
    folder = Path(tempfile.mkdtemp(prefix="chaos-data.", dir="/tmp"))
    tell(f"Seed {seed}, {count} faults, {mode} mode, on {where}. Data and logs are in {folder}.")
    with (
        nullcontext() if obstacle else private_engine() as engine,
        (folder / "bots.log").open("w") as log,
        redirect_stdout(log),
        running(folder, mode, engine) as run,
    ):
        facts = run.go(seed, count, tell)
        load = os.getloadavg()[1]

    answers, resumed = facts.answers.values(), facts.resumed
    tell(f"\n{run.struck.total()} faults in {run.seconds:.0f} s: {_list(run.struck)}")
    tell(f"They met: {_list(run.met)}")
    tell(f"Messages: {len(answers)}. Repeated replies: {sum(max(0, n - 1) for n in answers)}")
    tell(f"Calls that ran: {len(facts.ran)}")
    tell(f"Approvals: {len(facts.approved)}. Undos: {len(facts.undone)}")
    tell(f"Changes: {_list(Counter(facts.states.values()))}")
    tell(f"Resumed after: median {statistics.median(resumed):.1f} s, worst {max(resumed):.1f} s")
    tell(f"Load over the last 5 minutes: {load:.1f}, on {os.cpu_count()} cores\n")
    found = {check.__name__.replace("_", " "): check(facts) for check in checks.ALL}
    for name, faults in found.items():
        tell(f"FAILED  {name}: {'; '.join(faults)}" if faults else f"ok      {name}")
    if any(found.values()):
        sys.exit(f"Data and logs are kept in {folder}.")
    shutil.rmtree(folder)


def _list(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the engine is stopped.
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
