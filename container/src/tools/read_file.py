import io

import files
import images
from calls import Content, ToolError
from output import SHOWN


def run(path: str, offset: int = 1, limit: int = 0) -> Content:
    """Read a text file, or `limit` lines from line `offset`, or look at a PNG, JPEG, GIF or WebP.
    Relative paths start at /workspace.
    """
    if offset < 0 or limit < 0:
        raise ToolError("offset is a line's number, from 1, and limit is a number of lines.")
    file = files.locate(path)
    data = files.read(file, images.MAX_BYTES + 1)
    if images.media_type(data):
        return [images.block(data)]

    mark, encoding = files.encoding_of(data)
    text = data[len(mark) :].decode(encoding, "replace")
    if "\0" in text[:SHOWN] or text.startswith("%PDF-"):
        raise ToolError(f"{file} is not text or an image. Inspect or convert it with bash.")
    first, is_all_read = max(offset, 1), len(data) <= images.MAX_BYTES
    lines = io.StringIO(text, newline="\n").readlines()
    if first > max(len(lines) - (not is_all_read), 1):
        if is_all_read:
            raise ToolError(f"{file} ends at line {len(lines)}.")
        raise ToolError(f"That is too far into {file}. Use bash: tail -n +{first} FILE | head")
    wanted = "".join(lines[first - 1 :][: limit or None])
    shown = wanted
    if len(wanted) > SHOWN:
        shown = wanted[: wanted.rfind("\n", SHOWN // 2, SHOWN) + 1 or SHOWN]
    if shown == text:
        files.read_whole.add(file)
        return text if text.strip() else "(the file is blank)"

    size = file.stat().st_size
    if shown == wanted:
        last = min(first - 1 + (limit or len(lines)), len(lines))
        total = f"{len(lines)}" if is_all_read else f"a file of {size:,} bytes"
        return f"{shown}\n[Lines {first} to {last} of {total}.]"
    if shown.endswith("\n"):
        line = first + shown.count("\n")
        rest = f"offset={line}, or with bash: sed -n '{line},{line + 499}p' FILE"
    else:
        read = "".join(lines[: first - 1]) + shown
        rest = f"bash: tail -c +{len(mark + read.encode(encoding, 'replace')) + 1} FILE"
    return f"{shown}\n[Cut here; the file has {size:,} bytes. Read on with {rest}]"
