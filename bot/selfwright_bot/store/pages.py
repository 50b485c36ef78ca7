"""Zeroes the unused middle of the store's pages. See https://sqlite.org/fileformat.html.

`secure_delete` zeroes a deleted row, but not a copy that stayed there when the row was moved
earlier. Only VACUUM removes those, and it keeps every writer waiting until it ends. SQLite never
reads these bytes, so a crash in the middle of this harms nothing.
"""

import os
import struct

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # By the first byte, for the pages of tables.
# Other pages start with a page's number. Past this many, its first byte could be one of those.
_MOST_PAGES = 2**25


def zero_gaps(file: int, size: int, numbers: range, has_maps: bool) -> None:
    """Nothing else may write to the file meanwhile."""
    if os.fstat(file).st_size >= _MOST_PAGES * size:
        return
    for number in numbers:
        if has_maps and (number - 2) % (size // 5 + 1) == 0:  # A pointer map, for auto_vacuum.
            continue
        offset = (number - 1) * size
        page = os.pread(file, size, offset)
        if len(page) == size and page[0] in _HEADER_BYTES:
            cells, end = struct.unpack_from(">HH", page, 3)
            start = _HEADER_BYTES[page[0]] + 2 * cells
            if start < end <= size and page[start:end] != bytes(end - start):
                os.pwrite(file, bytes(end - start), offset + start)
