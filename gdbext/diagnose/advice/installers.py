"""Steps for code that a package manager installed, in that installer's own commands."""

from collections.abc import Iterator

from gdbext.diagnose.advice.data import rows
from gdbext.diagnose.advice.flags import suitable_option
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import AdviceStep, ShellCommand, Unquoted, as_path, command

__all__ = ["compile_again", "earlier_release", "installer_command", "scan_command"]

_SAYS = " says whether it will run."


def installer_command(situation: Situation, column: str) -> ShellCommand | None:
    """A cell of installers.tsv, filled in. None without a package, or where its installer has no such command."""
    package = situation.package
    tools = {row["tool"]: row for row in rows("installers", situation.arch)}
    row = (tools.get(package.tool) or tools.get(package.manager)) if package else None
    if not (package and row and row[column]):
        return None
    values = {
        "name": package.name,
        "version": package.version.partition("+")[0] if package.manager == "pip" else package.version,
        "folder": package.folder,
        "option": suitable_option(situation),
    }
    return ShellCommand(tuple(word.format(**values) for word in row[column].split()))


def earlier_release(situation: Situation) -> Iterator[AdviceStep]:
    if download := installer_command(situation, "download"):
        assert situation.package
        # A wheel's name has underscores for the project's dashes and dots; `checked` allows nothing else of note.
        wheels = Unquoted(situation.package.name.replace("-", "_").replace(".", "_").lower() + "-*.whl")
        yield ["Try an earlier release: ", download, ", then ", scan_command(situation, wheels), _SAYS]
    elif earlier := installer_command(situation, "earlier"):
        listing = installer_command(situation, "releases")
        lists: list[str | ShellCommand] = [listing, " lists them; "] if listing else []
        yield ["Try an earlier release: ", *lists, earlier, ", then ", scan_command(situation), _SAYS]


def compile_again(situation: Situation) -> Iterator[AdviceStep]:
    compiling = installer_command(situation, "compile")
    if compiling and situation.package and situation.package.compiled:
        yield ["It was compiled when it was installed. Compile it again, on the machine that crashes: ", compiling, "."]
    elif compiling:
        yield ["Or compile it on the machine that crashes, if its source is published: ", compiling, "."]


def scan_command(situation: Situation, what: str | None = None) -> ShellCommand:
    """A model's name stands for this CPU only if nothing of the model is hidden."""
    cpu = situation.cpu
    name = cpu and (cpu.model.name if cpu.model and cpu.march == cpu.model.march else cpu.level)
    return command("gdbext", "scan", *(("--cpu", name) if name else ()), what or as_path(situation.file or "FILE"))
