"""What a trial showed, what it did not, and what comes along: the lower half of a change's card."""

from collections import Counter
from collections.abc import Sequence

from selfwright_bot.domain.change import Change
from selfwright_bot.domain.edits import changes_only_rules
from selfwright_workers.revision import Check, Host, Package, Server, Skill

_MOST_WITH_VERSIONS = 8


def rebuilds(change: Change) -> bool:
    return any(edit.key == "Dockerfile" for edit in change.edits)


def tried(change: Change) -> list[str]:
    """Each claim is of something that ran. What a reader might assume besides is denied."""
    new = [edit.after for edit in change.edits if not changes_only_rules(edit)]
    packages = [each for each in new if isinstance(each, Package)]
    answered = {*change.findings.listed, *change.findings.tools}
    started = [each.name for each in new if isinstance(each, Server) and each.name in answered]

    shown = ["it installs"] if packages else []
    shown.append("the agent still starts" + ", on the old image" * rebuilds(change))
    shown += [f"{name} lists its tools" for name in started]

    unknown = ["using what it installs"] if packages else []
    unknown += [f"using the {each.key}" for each in new if isinstance(each, Skill)]
    unknown += [f"calling a tool of {name}" for name in started]
    unknown += [
        f"reaching {each.name}" + " or logging in there" * bool(each.headers)
        for each in new
        if isinstance(each, Host)
    ]
    beyond = ", beyond what a check does" * any(isinstance(each, Check) for each in new)
    lines = [f"Tried: {'; '.join(shown)}."]
    return lines + [f"Not tried{beyond}: {'; '.join(unknown)}."] * bool(unknown)


def what_comes_along(change: Change) -> list[str]:
    """Every name. These lines go last, so that a long list pushes nothing else out of sight."""
    lines = _named("Comes with", change.findings.brings)
    for edit in change.edits:
        if isinstance(server := edit.after, Server) and not changes_only_rules(edit):
            lines += _named(f"Server {server.name} comes with", server.dependencies)
    return lines


def _named(start: str, packages: Sequence[Package]) -> list[str]:
    lines = []
    for manager in sorted({each.manager for each in packages}):
        ours = sorted((each for each in packages if each.manager == manager), key=lambda p: p.name)
        few = len(ours) <= _MOST_WITH_VERSIONS
        names = [f"{each.name} {each.version}" if few else each.name for each in ours]
        count = f"{len(names)} {manager} package" + "s" * (len(names) > 1)
        names = [name + f" ({n} versions)" * (n > 1) for name, n in Counter(names).items()]
        lines.append(f"{start} {count}: {', '.join(names)}")
    return lines
