"""Python packages, into a virtual environment. Wheels only, and none of their code runs."""

from collections.abc import Collection, Mapping, Sequence

from selfwright_workers.jobs import JobFailed
from selfwright_workers.registries import FIND_PIP
from selfwright_workers.revision import Package
from selfwright_workers.sandboxes.build_container import BuildContainer, installed_package

_PINS = "/tmp/pip-pins"
# Starting the environment's own python would run the .pth files and sitecustomize of the packages
# in it. So the system's python poses as it, and pip sees those packages but can import none.
_PIP_IN = f"""
import importlib.machinery, os, runpy, sys
home = sys.prefix = sys.exec_prefix = sys.argv.pop(1)
sys.executable = home + "/bin/python3"
{FIND_PIP}
import pip

def import_nothing(path):
    if not path.startswith(home):
        raise ImportError
    return importlib.machinery.FileFinder(path)

def start_nothing(event, arguments):
    if event == "subprocess.Popen":
        raise PermissionError("only wheels are accepted, so nothing may be built or cloned")

sys.path_hooks.insert(0, import_nothing)
sys.addaudithook(start_nothing)
sys.path[:] = [path for path in sys.path if not path.endswith(("-packages", ".whl"))]
sys.path.append(home + "/lib/python%d.%d/site-packages" % sys.version_info[:2])
runpy.run_module("pip", run_name="__main__")
"""
_LIST = """
import glob, importlib.metadata, sys
for found in importlib.metadata.distributions(path=glob.glob(sys.argv[1] + "/lib/*/site-packages")):
    print("found", found.name, found.version)
"""
_CREATE = """
import os, sys, venv
home, system = sys.argv[1], sys.argv[2] == "system"
if not os.path.exists(home + "/pyvenv.cfg"):
    venv.create(home, system_site_packages=system, symlinks=True)
    for name in os.listdir(home + "/bin"):
        if not name.startswith("python"):
            os.remove(home + "/bin/" + name)
"""


def create(container: BuildContainer, home: str, *, see_system: bool) -> None:
    failure = "Could not make a virtual environment."
    container.run("python3", "-Ic", _CREATE, home, "system" if see_system else "", failure=failure)


def install(
    container: BuildContainer,
    home: str,
    wanted: Sequence[Package],
    pins: Collection[Package],
    registries: Mapping[str, str],
    ranges: Mapping[Package, str] = {},
) -> list[Package]:
    """Return all that `home` then holds. `pins` are dropped if they conflict with `wanted`."""
    names = {package.key for package in wanted}
    container.write(_PINS, "".join(f"{pin.spec}\n" for pin in pins if pin.key not in names))
    command = ["python3", "-Ic", _PIP_IN, home, "install", "--only-binary=:all:", "--no-input"]
    command += ["--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]
    command += ["--no-warn-script-location", *(p.spec + ranges.get(p, "") for p in wanted)]
    failure = "pip can't install that. It takes only wheels from the registry."
    try:
        output = container.run(*command, f"--constraint={_PINS}", failure=failure, env=registries)
    except JobFailed as error:
        if "SOCKS support" in error.lines:
            raise JobFailed(
                "pip can't use a SOCKS proxy from a Docker network. Whoever runs Selfwright can "
                "set SELFWRIGHT_BUILD_NETWORK=host, or an HTTP proxy in HTTPS_PROXY."
            ) from None
        if "conflict" not in error.lines and "constraint" not in error.lines:
            raise
        output = container.run(*command, failure=failure, env=registries)
    if missing := [line for line in output.splitlines() if "not provide the extra" in line]:
        raise JobFailed(failure, "\n".join(dict.fromkeys(missing)))
    listed = container.run(
        "python3", "-Ic", _LIST, home, failure="Could not list what pip installed."
    )
    rows = (line.split(maxsplit=2) for line in listed.splitlines() if line.startswith("found "))
    return [installed_package("pip", name, version) for _, name, version in rows]
