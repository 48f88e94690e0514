"""`set gdbext ...` and `show gdbext ...`."""

import gdb

__all__ = ["register"]


class _Prefix(gdb.Command):
    """Settings of gdbext, which explains "Illegal instruction" crashes."""

    def __init__(self, verb: str) -> None:
        super().__init__(verb + " gdbext", gdb.COMMAND_SUPPORT, gdb.COMPLETE_COMMAND, True)
        self._verb = verb

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError("gdbext has no such setting. See `help set gdbext`.")
        if self._verb == "set":
            gdb.execute("help set gdbext")
        else:
            gdb.execute("show gdbext auto-explain")
            gdb.execute("show gdbext cpu")


class _Cpu(gdb.Parameter):
    """It takes what --cpu takes: a name such as broadwell or x86-64-v2, host, or a file of lscpu output.
    With no value, or auto, gdbext judges the CPU that crashed."""

    set_doc = "Set the CPU that gdbext's commands judge when --cpu is not given."
    show_doc = "Show the CPU that gdbext's commands judge when --cpu is not given."

    def __init__(self) -> None:
        super().__init__("gdbext cpu", gdb.COMMAND_SUPPORT, gdb.PARAM_STRING_NOESCAPE)
        self.value = self._accepted = "auto"

    def get_set_string(self) -> str:
        from . import engine
        from .charset import for_gdb

        wanted = str(self.value or "").strip() or "auto"
        self.value = self._accepted
        try:
            checked = wanted if wanted == "auto" else for_gdb(engine.run("check-cpu", wanted)["result"])
            self.value = self._accepted = checked
        except gdb.GdbError as error:
            if not engine.SHOWS_EXCEPTIONS:
                raise
            gdb.write(f"{error}\n", gdb.STDERR)
        return ""

    def get_show_string(self, svalue: str) -> str:
        return "gdbext judges {}.".format("the CPU that crashed" if svalue == "auto" else "the CPU " + svalue)


class _AutoExplainSetting(gdb.Parameter):
    """When on, gdbext gives its verdict in a few lines as the program stops on SIGILL or dies of a CUDA error, or as
    you open the core of either. explain-sigill and explain-cuda have the whole report."""

    set_doc = "Set whether gdbext explains a SIGILL or a CUDA error without being asked."
    show_doc = "Show whether gdbext explains a SIGILL or a CUDA error without being asked."

    def __init__(self) -> None:
        super().__init__("gdbext auto-explain", gdb.COMMAND_SUPPORT, gdb.PARAM_BOOLEAN)
        self.value = True

    def get_set_string(self) -> str:
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f"Explaining a SIGILL or a CUDA error without being asked is {svalue}."


def register() -> None:
    _Prefix("set")
    _Prefix("show")
    _Cpu()
    _AutoExplainSetting()
