import files


def run(path: str, content: str, append: bool = False) -> str:
    """Create or replace a file, and any missing folders. With append, add to its end instead,
    which is safe while other conversations write to it too.
    """
    with files.changing(path) as file:
        if not (append and file.exists()):
            files.save(file, content.encode())
            return f"Wrote {file}."
        document = files.Document(file)
        end = len(document.text)
        document.replace(end, end, content)
    if end and not document.text.endswith("\n") and not content.startswith(("\n", "\r\n")):
        return f"Added to {file}. It did not end in a newline, so this continues its last line."
    return f"Added to {file}."
