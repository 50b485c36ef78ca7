import re

import files
from calls import ToolError


def run(path: str, old: str, new: str) -> str:
    """Replace `old` with `new` in a file. `old` must match exactly one place, spaces included."""
    with files.changing(path) as file:
        if not old:
            raise ToolError("`old` is empty. Give the text to replace, or use write_file.")
        document = files.Document(file)
        lines = old.replace("\r\n", "\n").split("\n")
        pattern = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, lines)))
        match = pattern.search(document.text)
        if not match:
            raise ToolError(f"`old` is not in {file}. Read the file, and copy the text exactly.")
        if pattern.search(document.text, match.start() + 1):
            raise ToolError(f"`old` is in {file} more than once. Include more of what is near it.")
        document.replace(match.start(), match.end(), new)
    return f"Edited {file}."
