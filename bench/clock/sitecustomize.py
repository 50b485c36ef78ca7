"""On PYTHONPATH, puts a program's clock ahead by the seconds in the file that BENCH_CLOCK names."""

import mmap
import os
import struct
import time
from pathlib import Path

if path := os.environ.pop("BENCH_CLOCK", None):
    with Path(path).open("rb") as file:
        ahead, real = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ), time.time
    time.time = lambda: real() + struct.unpack("d", ahead)[0]
