from calls import ToolError

_LONGEST_SECONDS = 3600


def run(command: str, timeout: float = 120) -> str:
    """Run a command in a new bash shell in /workspace, with no input. After `timeout` seconds
    (default 120, at most 3600) it is killed. Send a background job's output to a file.
    """
    import shell

    if not 0 < timeout <= _LONGEST_SECONDS:
        raise ToolError(f"`timeout` is in seconds. Give one from 1 to {_LONGEST_SECONDS}.")
    if "\0" in command:
        raise ToolError("The command holds a NUL character. Write it as $'\\0'.")
    return shell.run(command, timeout)
