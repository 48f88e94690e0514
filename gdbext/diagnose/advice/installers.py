"""Steps for code that a package manager installed, in that installer's own commands."""

import os
import re
from collections.abc import Iterator

from gdbext.cpu.features import levels
from gdbext.diagnose.advice.data import rows
from gdbext.diagnose.advice.flags import suitable_option
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import AdviceStep, ShellCommand, Unquoted, as_path, command, in_prose, parts_of
from gdbext.evidence.packages import UNKNOWN_SOURCE, Package

__all__ = [
    "build_for_level",
    "compile_command",
    "earlier_release",
    "in_its_environment",
    "installer_command",
    "placeholder_note",
    "scan_command",
]

_SAYS = " says whether it will run."
_FURTHER = " Go back until one does, and install that."
_DOWNLOADS = "older"
# The variables in which each manager's build takes the compiler's option. Go's replace its default of -O2 -g.
_C_VARIABLES = ("CFLAGS=", "CXXFLAGS=")
_FLAG_VARIABLES = {
    ("npm", "c"): _C_VARIABLES,
    ("cargo", "c"): _C_VARIABLES,
    ("cargo", "rust"): ("RUSTFLAGS=",),
    ("go", "c"): ("CGO_CFLAGS=-O2 -g ", "CGO_CXXFLAGS=-O2 -g "),
    ("go", "go"): ("",),
}


def installer_command(situation: Situation, column: str, requirement: str = "") -> ShellCommand | None:
    """A cell of installers.tsv, filled in. None without a package, or where its installer has no such command."""
    package = situation.package
    tools = {row["tool"]: row for row in rows("installers", situation.arch)}
    row = tools.get(package.tool or package.manager) if package else None
    if not (package and row and row[column]):
        return None
    name, version = _as_installed(package)
    lists = {"{options}": package.options, "{source}": package.source, "{flags}": _flags(situation, package)}
    values = {"name": name, "version": version, "own": package.name, "folder": package.folder}
    values |= {"requirement": requirement, "source": "".join(package.source), "downloads": _DOWNLOADS}
    words: list[str] = []
    for word in row[column].split():
        words += lists[word] if word in lists else [Unquoted(word) if word == "&&" else word.format(**values)]
    return ShellCommand(tuple(words))


def compile_command(situation: Situation) -> ShellCommand | None:
    package = situation.package
    if package is None or package.binary_only:
        return None
    return installer_command(situation, "rebuild" if package.source or package.folder else "compile")


def in_its_environment(situation: Situation, steps: list[AdviceStep]) -> list[AdviceStep]:
    """pip installs into the environment that is active. The first step says which, unless the process had it so."""
    folder = situation.package and situation.package.environment
    path = situation.system.environment.get("PATH")
    if not (folder and path and steps) or f"{folder}/bin" in path.split(":"):
        return steps
    first = parts_of(steps[0])
    uses_pip = any(isinstance(part, ShellCommand) and "pip" in part.words for part in first)
    return [[*first, f" Use the pip of {in_prose(folder)}."], *steps[1:]] if uses_pip else steps


def placeholder_note(package: Package) -> str:
    return ", with the place that you installed it from as SOURCE" * (package.source == UNKNOWN_SOURCE)


def build_for_level(situation: Situation) -> Iterator[AdviceStep]:
    """conda-forge numbers the x86-64 levels from 1."""
    package, ladder = situation.package, levels(situation.arch)
    level = situation.cpu.level if situation.cpu else None
    if not (package and package.per_level and level in ladder[:-1]):
        return
    if installing := installer_command(situation, "install", f"_x86_64-microarch-level={ladder.index(level) + 1}"):
        yield [
            f"{package.name} suits the CPU that installed it. Get its build for this one: ",
            installing,
            ".",
        ]


def earlier_release(situation: Situation) -> Iterator[AdviceStep]:
    package = situation.package
    if package is None or package.source:
        return
    name, version = _as_installed(package)
    start = "It came from a file. If the index has the same project, try" if package.from_file else "Try"
    start += " an earlier release" + (f" of {name}, which brings it: " if package.parent else ": ")
    earlier = installer_command(situation, "earlier") or installer_command(situation, "install", f"{name}<{version}")
    if download := installer_command(situation, "download"):
        # Not by the project's name: the releases of one project spell it in several ways in their wheels' names.
        yield [start, download, ", then ", scan_command(situation, Unquoted(f"{_DOWNLOADS}/*.whl")), _SAYS + _FURTHER]
    elif earlier:
        listing = installer_command(situation, "releases")
        lists: list[str | ShellCommand] = [listing, " lists them, and "] if listing else []
        yield [start, *lists, earlier, " installs one" * bool(listing) + ". Then ", *_scanning(situation, package)]


def scan_command(situation: Situation, what: str | None = None) -> ShellCommand:
    """A model's name stands for this CPU only if nothing of the model is hidden."""
    cpu = situation.cpu
    name = cpu and (cpu.model.name if cpu.model and cpu.march == cpu.model.march else cpu.level)
    return command("gdbext", "scan", *(("--cpu", name) if name else ()), what or as_path(situation.file or "FILE"))


def _as_installed(package: Package) -> tuple[str, str]:
    """pip takes no local version, such as `+cpu`, after `<`."""
    name, version = package.parent or package[:2]
    return name, version.partition("+")[0] if package.manager == "pip" else version


def _scanning(situation: Situation, package: Package) -> list[str | ShellCommand]:
    """A path that holds a version or a hash is another in another release, and the old file may be left behind."""
    path = situation.file or ""
    if package.version in path or "/_npx/" in path or re.search(r"\d\.\d|-[0-9a-f]{8}\b", os.path.basename(path)):
        return ["try again, or give the new file to ", scan_command(situation, "FILE"), "."]
    return [scan_command(situation), _SAYS + " If not, go further back."]


def _flags(situation: Situation, package: Package) -> list[str]:
    option, language = suitable_option(situation), (situation.language or "c").removesuffix("++")
    # Rust's `--target` is an argument of cargo, and moves the program.
    usable = option and not option.startswith("--target")
    return [variable + option for variable in _FLAG_VARIABLES.get((package.manager, language), ()) if usable]
