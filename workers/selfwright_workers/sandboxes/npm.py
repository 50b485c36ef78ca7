"""Node packages. Their install scripts wait for approval."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

from pydantic import TypeAdapter

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Frozen, Package
from selfwright_workers.sandboxes.build_container import BuildContainer, installed_package
from selfwright_workers.sandboxes.cache import InstallScript

_QUIET = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
_GUARD = "/tmp/start-nothing.cjs"
# --ignore-scripts is not enough: npm still clones a git dependency and runs its "prepare".
_START_NOTHING = """
require("child_process").ChildProcess.prototype.spawn = () => {
  throw new Error("it depends on a git repository, and only the registry's packages are accepted");
};
"""
# Debian's npm has proxy libraries of other versions than it was written for. So it drops a proxy's
# login, and with a SOCKS proxy it fails, after a minute of retries.
_MEND_PROXIES = """
if (/^socks/i.test(process.env.https_proxy)) {
  console.error("npm error It can't use a SOCKS proxy from a Docker network. Whoever runs " +
    "Selfwright can set SELFWRIGHT_BUILD_NETWORK=host, or an HTTP proxy in HTTPS_PROXY.");
  process.exit(1);
}
const Module = require("module"), load = Module._load;
const withLogin = (Agent) => function (proxy, ...more) {
  const [, user, word] = /^([^:]*):?(.*)$/.exec(proxy.auth || "").map(encodeURIComponent);
  return new Agent(user ? { ...proxy, username: user, password: word } : proxy, ...more);
};
Module._load = function (name, parent) {
  const loaded = load.apply(this, arguments);
  const affected = /-proxy-agent$/.test(name) && /make-fetch-happen/.test(parent?.filename);
  if (!affected || typeof loaded !== "object") return loaded;
  return Object.fromEntries(Object.entries(loaded).map(([key, it]) => [key, withLogin(it)]));
};
"""
# Scripts are read from the files that would run them; what the registry says may differ.
_LIST = """
const fs = require("fs"), home = process.argv[1];
const read = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(/^\\uFEFF/, ""));
const lock = `${home}/node_modules/.package-lock.json`;
const entries = Object.entries(fs.existsSync(lock) ? read(lock).packages : {});
console.log(JSON.stringify(entries.map(([path, entry]) => {
  const folder = `${home}/${path}`, own = read(`${folder}/package.json`).scripts || {};
  const scripts = ["preinstall", "install", "postinstall"].filter((name) => own[name])
    .map((name) => `${name}: ${own[name]}`);
  if (!own.install && !own.preinstall && fs.existsSync(`${folder}/binding.gyp`))
    scripts.push("install: node-gyp rebuild");
  return {
    folder, scripts, name: entry.name || path.split("node_modules/").pop(),
    version: entry.version || "", commands: Object.keys(entry.bin || {}),
    needs: entry.inBundle ? [] : Object.values({...entry.peerDependencies, ...entry.dependencies,
      ...entry.optionalDependencies}),
  };
})));
"""


class InstalledPackage(Frozen):
    folder: str
    name: str
    version: str
    commands: tuple[str, ...]
    scripts: tuple[str, ...]
    needs: tuple[str, ...]

    @property
    def package(self) -> Package:
        return installed_package("npm", self.name, self.version)

    @property
    def script(self) -> InstallScript:
        line = " ".join(f"npm {self.package.spec} {'; '.join(self.scripts)}".split())
        return InstallScript(folder=self.folder, description=line)


def installed(container: BuildContainer, home: str) -> list[InstalledPackage]:
    """Shallowest first, so that the first of a name is the one that was asked for."""
    if not (container.has("npm") and container.has("node")):
        raise JobFailed(
            "There is no npm here. Install the apt package npm first, "
            "or install Node.js with npm on the machine that runs Selfwright."
        )
    output = container.run("node", "-e", _LIST, home, failure="Could not list what npm installed.")
    found = TypeAdapter(list[InstalledPackage]).validate_json(output.splitlines()[-1])
    return sorted(found, key=lambda entry: entry.folder.count("/node_modules/"))


def install(
    container: BuildContainer,
    home: str,
    wanted: Sequence[Package],
    pins: Collection[Package],
    registries: Mapping[str, str],
    ranges: Mapping[Package, str] = {},
) -> tuple[list[InstalledPackage], list[InstallScript]]:
    """Return all that `home` then holds, and the scripts of what is new in it."""
    before = installed(container, home)
    versions = {each.name: each.version or ranges.get(each) or "latest" for each in wanted}
    # Such an override holds wherever a dependency's range admits that version, and nowhere else.
    newest_first = sorted(pins, key=_version_order, reverse=True)
    overrides = {pin.spec: pin.version for pin in newest_first if pin.name not in versions}
    project = {"private": True, "dependencies": versions, "overrides": overrides}
    container.write(f"{home}/package.json", json.dumps(project))
    container.write(_GUARD, _START_NOTHING + _MEND_PROXIES)
    new = [package for package in wanted if package not in {each.package for each in before}]
    failure = f"npm can't install {', '.join(package.spec for package in new or wanted)}."
    container.run(
        *("npm", "install", f"--prefix={home}", "--ignore-scripts", *_QUIET),
        "--install-strategy=shallow",  # As in a global install, dependencies add no commands.
        failure=failure,
        env={**registries, "NODE_OPTIONS": f"--require={_GUARD}"},
    )
    after = installed(container, home)
    for entry in after:
        for need in entry.needs:
            if re.search(r"[:/]", need) and not need.startswith("npm:"):
                reason = f"{entry.name} depends on {need[:200]}, which is not in the registry."
                raise JobFailed(failure, reason)
    return after, [entry.script for entry in after if entry.scripts and entry not in before]


def run_scripts(
    container: BuildContainer,
    home: str,
    scripts: Sequence[InstallScript],
    registries: Mapping[str, str],
) -> None:
    container.run(
        *("npm", "rebuild", f"--prefix={home}", "--ignore-scripts=false", *_QUIET),
        *(script.folder for script in scripts),
        failure="An install script failed.",
        env=registries,
    )


def _version_order(package: Package) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", package.version or "")]
