"""What a run prints: Markdown on the standard output, and progress on the other."""

import os
import platform
import re
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import docker
import psutil

FLOORS = ("", "Ours", "Floor", "Ratio", "Target", "")
GROWTH = ("Median warm reply", "Grown", "Usual", "Ratio", "Target", "")
BYSTANDER = ("Slowest reply to others, during", "Ours", "Usual", "Ratio", "Target", "")
SPACES = ("Spaces", "Ours", "Usual", "Ratio", "Target", "")
PODS = ("", "Kubernetes", "Docker", "Ratio")
LINKED = ("Linked spaces", "Many", "One", "Ratio")
COST = ("The model's bill", "Ours", "To compare", "Ratio", "Target", "")
SOAK = ("Soak", "Last quarter", "Second quarter", "Ratio", "Target", "")


def tell(text):
    print(text, file=sys.stderr, flush=True)


def duration(seconds):
    if seconds < 0.1:
        return f"{seconds * 1000:.1f} ms"
    return (
        f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    )


def megabytes(size):
    return f"{size / 1e6:.1f} MB"


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    floor: float | None
    target: str
    met: bool | None
    unit: Callable[[float], str] = duration
    table: tuple[str, ...] = FLOORS

    def __str__(self):
        floor = ratio = ""
        if self.floor:
            floor, times = self.unit(self.floor), self.ours / self.floor
            ratio = f"{times:.2f}x" if times >= 0.5 else f"1/{1 / times:.1f}"
        verdict = "met" if self.met else "missed"
        cells = [self.name, self.unit(self.ours), floor, ratio, self.target, verdict]
        return line(cells[: len(self.table)])


def compared(name, ours, floor, most, **more):
    target = f"at most {most:g}x" if most >= 1 else f"at most 1/{1 / most:g}"
    return Row(
        name, ours, floor, "no slower" if most == 1 else target, ours <= most * floor, **more
    )


def line(cells):
    return f"| {' | '.join(cells)} |"


def markdown(findings):
    """Findings are rows, and notes on how they came about."""
    rows = [each for each in findings if isinstance(each, Row)]
    tables = [
        [line(table), "|---" * len(table) + "|", *(str(row) for row in rows if row.table == table)]
        for table in dict.fromkeys(row.table for row in rows)
    ]
    notes = [f"- {each}" for each in findings if isinstance(each, str)]
    return "\n\n".join("\n".join(lines) for lines in [*tables, notes] if lines)


def hardware():
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    with closing(docker.from_env()) as client:
        engine = client.info()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}, Docker {engine['ServerVersion']} ({engine['Driver']})"
    )
