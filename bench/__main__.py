"""`make bench`: measures `selfwright serve` from outside, on Docker, against the floors."""

import argparse
import gc
import os
import signal
import sys
import time
from pathlib import Path

import docker

from bench import bystander, cost, footprint, growth, packages, pods, replies, spaces
from bench.report import hardware, markdown, tell

TABLE = {
    "warm": replies.warm,
    "burst": replies.burst,
    "prompt": replies.prompt,
    "memory": footprint.memory,
    "stopped": replies.stopped,
    "packages": packages.packages,
    "files": growth.files,
    "spaces": spaces.spaces,
    "switch": spaces.switch,
}
GROWTH = {
    "agents": growth.agents,
    "conversations": growth.conversations,
    "turns": growth.turns,
    "files": growth.files,
    "revisions": growth.revisions,
    "build": growth.build,
}
OTHERS = {
    "bystander": bystander.bystander,
    "cost": cost.cost,
    "soak": footprint.soak,
    "pods": pods.pods,
    "linked": pods.linked,
}
PARTS = TABLE | GROWTH | OTHERS


def read_options():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    listed = (
        f"{', '.join(TABLE)} (by default, all of these); "
        f"growth, or any of {', '.join(GROWTH)}; {'; '.join(OTHERS)}"
    )
    add("parts", nargs="*", metavar="PART", help=listed)
    add("--quick", action="store_true", help="tiny sizes, only to see that it runs")
    add("--profile", type=Path, metavar="FOLDER", help="save py-spy's stacks of the bot there")
    add("--minutes", type=float, help="the length of the soak (20)")
    add("--all-real", action="store_true", help="seed none of the 200 revisions")
    options = parser.parse_args()
    asked = options.parts or TABLE
    options.parts = [name for each in asked for name in (GROWTH if each == "growth" else [each])]
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"There is no part {unknown[0]}. Choose from: {listed}.")
    return options


def main():
    options = read_options()
    try:
        machine = hardware()
    except docker.errors.DockerException as error:
        sys.exit(f"Can't reach Docker. Start it, or set DOCKER_HOST. {error}")
    gc.freeze()  # So that no long collection of ours falls into a turn.
    load, began, findings = os.getloadavg()[0], time.monotonic(), []
    try:
        for name in options.parts:
            tell(f"{name} ...")
            for finding in PARTS[name](options):
                tell(f"  {finding}")
                findings.append(finding)
    finally:  # A part that fails does not cost the figures before it.
        if options.quick or options.profile:
            findings.append("With --quick or --profile, these are not figures to publish.")
        print(f"\n{markdown(findings)}\n")
    print(
        f"`{' '.join(['python -m bench', *sys.argv[1:]])}` took "
        f"{(time.monotonic() - began) / 60:.1f} minutes on {machine}. The load average was "
        f"{load:.2f} before it and {os.getloadavg()[0]:.2f} after. Every reply was right and "
        "showed once, and the stand-ins refused nothing."
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the bots are stopped.
    main()
