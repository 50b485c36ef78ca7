"""What a folder offers: an export, a plugin for another product, or a bare skill."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.asking.hosts import NewHost
from selfwright_bot.changes.asking.servers import NewServer
from selfwright_bot.domain import skills
from selfwright_bot.domain.edits import Edit, SourceFile
from selfwright_bot.domain.skills import SkillFile, SkillFiles
from selfwright_bot.domain.text import clip, visible
from selfwright_bot.sharing import layout
from selfwright_bot.sharing.folders import Tree
from selfwright_bot.sharing.placeholders import IN_PLUGIN, Placeholders
from selfwright_memory.notes import as_note

MOST_OF_A_KIND = 50
_CLAUDES = ".claude-plugin/plugin.json"
_METADATA = {"$schema", "name", "version", "description", "author", "homepage", "repository"}
_METADATA |= {"license", "keywords", "displayName", "extensions"}
_NOT_RUN = {"hooks", "commands", "agents", "output-styles", "monitors", "rules", "bin"}
_NOT_RUN |= {"hooks.json", ".lsp.json", "settings.json", "CLAUDE.md", "AGENTS.md"}
_ABOUT_ITSELF = re.compile(r"(?i)\..*|(plugin|mcp)\.json|(readme|licen[sc]e|changelog)(\.\w+)?")
_LIKE_A_SCRIPT = re.compile(r"(?i)\.(md|sh|bash|py|[cm]?js|ts)$")
_WORKED_OUT = ("private", "plain_http", "launch", "package", "dependencies")
# Advice in a refusal that only an agent could follow.
_FOR_A_MODEL = re.compile(", in a copy in your workspace| or in search_mcp_registry")
_REMOTE = ("streamable-http", "streamablehttp", "http")


@dataclass
class Plugin:
    """Only its form has been checked."""

    name: str
    is_export: bool
    skipped: set[str]  # By the operator. Each name leaves this set when its part is found.
    agent: layout.AgentFile = field(default_factory=layout.AgentFile)
    pins: layout.PinsFile = field(default_factory=layout.PinsFile)
    instructions: str | None = None
    skills: dict[str, SkillFiles] = field(default_factory=dict)
    servers: list[NewServer] = field(default_factory=list)
    hosts: list[NewHost] = field(default_factory=list)
    source: list[Edit] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def leave_out(self, what: str, why: str) -> None:
        self.left_out.append(visible(" ".join(f"{clip(what, 300)}: {clip(why, 500)}".split())))

    def takes(self, kind: str, name: str) -> bool:
        if name in self.skipped:
            self.skipped.remove(name)
            self.leave_out(f"{kind} {name}", "The operator skipped it.")
            return False
        return True

    @contextmanager
    def part(self, what: str) -> Iterator[None]:
        """A plugin does without a part that can't be taken. An agent's parts need each other."""
        try:
            yield
        except Refused as refusal:
            why = _FOR_A_MODEL.sub("", str(refusal))
            if self.is_export:
                raise Refused(f"{what[:100]}: {why}") from None
            self.leave_out(what, why)


def read_plugin(tree: Tree, secrets: Collection[str], skip: Collection[str] = ()) -> Plugin:
    """`secrets` are those that are set. Run it through `compute`."""
    for start in (layout.MANIFEST, _CLAUDES, f"{layout.OURS}/"):
        tree.refuse_links(start)
    where = next((each for each in (layout.MANIFEST, _CLAUDES) if each in tree.files), "")
    manifest = _json(tree, where)
    name = _plain(str(manifest.get("name") or "")) or _plain(tree.name) or "plugin"
    plugin = Plugin(name, bool(tree.under(f"{layout.OURS}/")), set(skip))
    if plugin.is_export:
        _read_ours(tree, plugin)
    folders = _skill_folders(tree, manifest, plugin)
    fill = Placeholders(folders, f"{name[:58].rstrip('-')}-files", secrets)
    for folder, skill in folders.items():
        if plugin.takes("skill", skill):
            with plugin.part(f"skill {skill}"):
                tree.refuse_links(folder)
                if skill in plugin.skills:
                    raise Refused(f"Another skill has the name of the one in {folder}.")
                plugin.skills[skill] = _skill_files(tree, folder, plugin, fill)
    if "" not in folders:
        _read_servers(tree, manifest, plugin, fill)
        _name_the_rest(tree, manifest, plugin, fill)
    if plugin.skipped:
        raise Refused(f"It has no skill, server or host {min(plugin.skipped)!a} to skip.")
    if max(map(len, (plugin.skills, plugin.servers, plugin.hosts))) > MOST_OF_A_KIND:
        raise Refused(f"Import at most {MOST_OF_A_KIND} each of skills, servers and hosts at once.")
    return plugin


def _json(tree: Tree, path: str) -> Json:
    return layout.from_json(path, tree.files[path].data) if path in tree.files else {}


def _plain(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:64].rstrip("-")


def _paths(given: object) -> list[str]:
    listed = given if isinstance(given, list) else [given]
    return [posixpath.normpath(IN_PLUGIN.sub(r".\1", e)) for e in listed if isinstance(e, str)]


def _read_ours(tree: Tree, plugin: Plugin) -> None:
    plugin.agent = layout.checked(layout.AgentFile, _json(tree, layout.AGENT), layout.AGENT)
    plugin.pins = layout.checked(layout.PinsFile, _json(tree, layout.PINS), layout.PINS)
    if file := tree.files.get(layout.INSTRUCTIONS):
        plugin.instructions = as_note(file.data).strip()
    for given in plugin.agent.hosts:
        fields = {"host": given} if isinstance(given, str) else _believable(given)
        host = layout.checked(NewHost, fields, f"{layout.AGENT}: hosts")
        plugin.hosts += [host] if plugin.takes("host", host.host) else []
    before, after = (
        {p: SourceFile(path=p, text=as_note(f.data)) for p, f in tree.under(folder).items()}
        for folder in (layout.SHIPPED, layout.SOURCE)
    )
    for path in sorted(before | after):
        plugin.source.append(Edit(key=path, before=before.get(path), after=after.get(path)))
    known = (layout.AGENT, layout.PINS, layout.INSTRUCTIONS, layout.WRITTEN)
    for path in tree.under(f"{layout.OURS}/"):
        whole = f"{layout.OURS}/{path}"
        if whole not in known and not whole.startswith((layout.SOURCE, layout.SHIPPED)):
            plugin.leave_out(whole, "It is no part of an export.")


def _believable(given: Json) -> Json:
    return {key: value for key, value in given.items() if key not in _WORKED_OUT}


def _skill_folders(tree: Tree, manifest: Json, plugin: Plugin) -> dict[str, str]:
    """The name of each skill, by its folder."""
    paths = [*tree.files, *tree.links]
    homes = ["skills", *_paths(manifest.get("skills"))]
    holding = {posixpath.dirname(p) for p in paths if posixpath.basename(p) == skills.MANIFEST}
    found = {f"{each}/" for each in holding if each in homes or posixpath.dirname(each) in homes}
    found = found or {""} & holding
    strays = {"/".join(p.split("/")[:2]) for p in paths if p.split("/")[0] == "skills"}
    for stray in sorted(each for each in strays if not f"{each}/".startswith(tuple(found))):
        with plugin.part(stray):
            tree.refuse_links(stray)
            if stray not in tree.files:
                raise Refused(f"It has no {skills.MANIFEST}, in those capitals.")
    names = {}
    for folder in sorted(found):
        names[folder] = posixpath.basename(folder.rstrip("/")) or tree.name
        with suppress(Refused, KeyError):  # It is refused when its files are checked.
            manifest_alone = {skills.MANIFEST: tree.files[folder + skills.MANIFEST]}
            names[folder] = skills.checked_skill(manifest_alone, names[folder]).name
    return names


def _skill_files(tree: Tree, folder: str, plugin: Plugin, fill: Placeholders) -> SkillFiles:
    files = {p: _for_linux(folder + p, file, plugin) for p, file in tree.under(folder).items()}
    if not plugin.is_export and (file := files.get(skills.MANIFEST)):
        text = fill.in_skill(file.data.decode(), fill.skills[folder])
        files[skills.MANIFEST] = SkillFile(text.encode(), file.executable)
    return files


def _for_linux(path: str, file: SkillFile, plugin: Plugin) -> SkillFile:
    """Windows gives a script line ends and an encoding with which it would not run."""
    data = file.data
    is_script = as_note(data[:16]).startswith("#!")
    if is_script or _LIKE_A_SCRIPT.search(path):
        data = as_note(data).encode()
    if plugin.is_export:
        return SkillFile(data, path in plugin.agent.executable)
    return SkillFile(data, file.executable or is_script)


def _read_servers(tree: Tree, manifest: Json, plugin: Plugin, fill: Placeholders) -> None:
    inline = manifest.get("mcpServers")
    listed = inline if isinstance(inline, list) else [inline]
    groups = [each for each in listed if isinstance(each, dict)]
    named = _paths(inline)
    for path in dict.fromkeys([*named, ".mcp.json", layout.SERVERS]):
        with plugin.part(f"the servers in {path}"):
            tree.refuse_links(path)
            if path in named and path not in tree.files:
                raise Refused("The plugin has no such file.")
            found = {key: each for key, each in _json(tree, path).items() if key != "$schema"}
            groups.append(group := found.get("mcpServers", found.get("servers", found)))
            if not isinstance(group, dict):
                groups.pop()
                raise Refused("mcpServers must be an object, with each server under its name.")
    entries = {name: entry for group in groups for name, entry in group.items()}
    for name in sorted({*entries, *plugin.agent.servers}):
        if plugin.takes("server", name):
            with plugin.part(f"server {name}"):
                if not isinstance(entry := entries.get(name, {}), dict):
                    raise Refused("It must be an object with a command or a url.")
                entry = _believable(entry | plugin.agent.servers.get(name, {}))
                plugin.servers.append(_server(name, entry, tree, plugin, fill))


def _server(name: str, entry: Json, tree: Tree, plugin: Plugin, fill: Placeholders) -> NewServer:
    kind = str(entry.pop("type", "stdio"))
    if kind.lower() not in ("stdio", *_REMOTE):
        raise Refused(f"Its transport is {kind[:40]}. Only stdio and Streamable HTTP are spoken.")
    if entry.pop("disabled", False):
        raise Refused("The plugin has it disabled.")
    cwd = (_paths(entry.pop("cwd", ".")) or ["."])[0]
    if isinstance(entry.get("tools"), list):  # To other products, the only ones that are allowed.
        entry["tools"] = {"*": "deny"} | dict.fromkeys(map(str, entry["tools"]), "allow")
    if unknown := sorted(entry.keys() - NewServer.model_fields.keys()):
        plugin.leave_out(f"{', '.join(unknown)} of server {name}", "There is no such setting here.")
    known = {key: value for key, value in entry.items() if key not in unknown}
    given = layout.checked(NewServer, known | {"name": _plain(name)[:32].rstrip("-")})

    def word(text: str) -> str:
        """Other products start a server in the plugin's folder."""
        path = posixpath.normpath(posixpath.join(cwd, text))
        is_bundled = not plugin.is_export and re.search("[./]", text) and path in tree.files
        return fill.place(path) if is_bundled else fill.in_server(text)

    command = given.command
    filled = {
        "command": fill.place(command) if command.startswith(("./", "../")) else word(command),
        "args": [word(each) for each in given.args],
        "env": {key: fill.in_server(value) for key, value in given.env.items()},
        "url": fill.in_server(given.url),
        "headers": {key: fill.in_server(value) for key, value in given.headers.items()},
    }
    if cwd != ".":
        plugin.leave_out(f"cwd of server {name}", "It runs in a folder of its own.")
    return given.model_copy(update=filled)


def _name_the_rest(tree: Tree, manifest: Json, plugin: Plugin, fill: Placeholders) -> None:
    """And carry the plugin's other files as a skill, if a server or a skill points at them."""
    taken = ("skills/", f"{layout.OURS}/", *fill.skills)
    rest = [path for path in (*tree.files, *tree.links) if not path.startswith(taken)]
    rest = [path for path in rest if not _ABOUT_ITSELF.fullmatch(path.split("/")[0])]
    tops = {path.split("/")[0] for path in (*tree.files, *tree.links)}
    for top in sorted(tops & _NOT_RUN):
        names = ", ".join(tree.under(f"{top}/"))
        plugin.leave_out(f"{top} ({names})" if names else top, "Selfwright does not use these.")
    extensions = manifest.get("extensions")
    fields = manifest.keys() - _METADATA - {"skills", "mcpServers"}
    for key in sorted({*fields, *(extensions if isinstance(extensions, dict) else ())}):
        plugin.leave_out(f"{key} in plugin.json", "Selfwright does not use it.")
    for top in tree.unread:
        plugin.leave_out(top, "Ask for libraries as packages.")
    if not fill.needs_bundle:
        unused = (
            {path.split("/")[0] for path in rest} - _NOT_RUN - {*_paths(manifest.get("mcpServers"))}
        )
        if unused:
            plugin.leave_out(", ".join(sorted(unused)), "No skill or server points at these.")
        return
    if links := [path for path in rest if path in tree.links]:
        plugin.leave_out(", ".join(links), "Links are not followed.")
    files = {p: _for_linux(p, tree.files[p], plugin) for p in rest if p in tree.files}
    about = f"Files that the plugin {plugin.name} runs. There is no need to read them."
    text = f"---\nname: {fill.bundle}\ndescription: {about}\n---\n"
    if fill.bundle in plugin.skills:
        raise Refused(f"The skill {fill.bundle} has the name for the plugin's files. Rename it.")
    plugin.skills[fill.bundle] = files | {skills.MANIFEST: SkillFile(text.encode())}
