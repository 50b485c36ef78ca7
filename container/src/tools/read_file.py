import files
import images
from calls import Content, ToolError
from output import SHOWN


def run(path: str) -> Content:
    """Read a text file, or look at a PNG, JPEG, GIF or WebP image.
    Relative paths start at /workspace.
    """
    file = files.locate(path)
    data = files.read(file, images.MAX_BYTES + 1)
    if images.media_type(data):
        return [images.block(data)]

    mark, encoding = files.encoding_of(data)
    text = data[len(mark) :].decode(encoding, "replace")
    if "\0" in text[:SHOWN] or text.startswith("%PDF-"):
        raise ToolError(f"{file} is not text or an image. Inspect or convert it with bash.")
    if len(text) <= SHOWN:
        files.read_whole.add(file)
        return text if text.strip() else "(the file is blank)"

    shown = text[: text.rfind("\n", SHOWN // 2, SHOWN) + 1 or SHOWN]
    line = shown.count("\n") + 1
    if shown.endswith("\n"):
        rest = f"sed -n '{line},{line + 499}p'"
    else:
        rest = f"tail -c +{len(mark + shown.encode(encoding, 'replace')) + 1}"
    size = file.stat().st_size
    return f"{shown}\n[Cut here; the file has {size:,} bytes. Read on with bash: {rest} FILE]"
