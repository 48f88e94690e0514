"""From the inlined calls at an address to the locations of a report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from gdbext.elf.dwarf.lines import InlinedCall, SourceLine
from gdbext.evidence.code.demangle import readable_names
from gdbext.evidence.code.location import InlinedFrame, Location
from gdbext.evidence.code.provenance import Provenance, provenance

__all__ = ["at_users_line", "inlined_frames", "outside_toolchain"]


def inlined_frames(calls: Sequence[InlinedCall], readable: Callable[[str], str]) -> tuple[InlinedFrame, ...] | None:
    """`readable` gets what one run of `c++filt` leaves mangled."""
    names = readable_names(call.function for call in calls if call.function)
    frames = (InlinedFrame(name and readable(names[name]), *(place or (None, None))) for name, place in calls)
    return tuple(frames) or None


def outside_toolchain(places: Iterable[SourceLine | None]) -> SourceLine | None:
    """An intrinsic is inlined from the compiler's own header; the line that matters is the one that used it."""
    known = list(filter(None, places))
    outside = (place for place in known if provenance(place.file) is not Provenance.TOOLCHAIN)
    return next(outside, known[0] if known else None)


def at_users_line(location: Location, is_users: Callable[[str], bool]) -> Location | None:
    """The same address, as the innermost of its frames that is in the user's source."""
    frames = location.inlined or (InlinedFrame(None, location.source_file, location.source_line),)
    own = next((frame for frame in frames if frame.source_file and is_users(frame.source_file)), None)
    if own is None:
        return None
    # Where an address has several lines, that of the location is the one that gdb shows.
    own_line = own is frames[0] and own.source_file == location.source_file
    return replace(
        location,
        function=(location.function if own is frames[-1] else None) or own.function,
        function_offset=None,
        source_file=own.source_file,
        source_line=location.source_line if own_line else own.source_line,
        source_text=None,
    )
