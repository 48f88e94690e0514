"""The members of a wheel, which are untrusted and may unpack to any size."""

import errno
import mmap
import shutil
import tempfile
import zipfile
import zlib

from gdbext.elf.mapped import Data
from gdbext.errors import InputError
from gdbext.scan.files.binaries import HEAD_BYTES, Binaries, Source
from gdbext.words import first_of

__all__ = ["add_wheel"]

_LEAST_LIMIT, _GREATEST_LIMIT, _LIMIT_PER_BYTE = 256 << 20, 16 << 30, 50
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError)


class _Member(Source):
    def read(self) -> Data:
        try:
            # The file has no name, so nothing is left behind however the process ends.
            with (
                zipfile.ZipFile(self.path) as wheel,
                wheel.open(str(self.member)) as packed,
                tempfile.TemporaryFile() as file,
            ):
                shutil.copyfileobj(packed, file, 1 << 20)
                file.flush()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
        except _ZIP_ERRORS as error:
            full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            next_step = "Set TMPDIR to a folder with more room." if full else "Get a fresh copy of the wheel."
            raise InputError(f"cannot unpack {self.name}: {error}", next_step) from None


def add_wheel(path: str, size: int, found: Binaries) -> None:
    try:
        wheel = zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        raise InputError(f"{path} is a damaged wheel: {error}", "Get a fresh copy.") from None
    limit, left_out = _unpack_limit(size), []
    room = limit
    with wheel:
        # Smallest first, so that a huge member cannot use up the limit for the rest. zipfile stops at `file_size`.
        for member in sorted({info.filename: info for info in wheel.infolist()}.values(), key=lambda m: m.file_size):
            source = _Member(f"{path}/{member.filename}", path, member.file_size, member.filename)
            room -= member.file_size
            if room < 0:
                left_out.append(member.filename)
            elif member.filename.endswith(".py"):
                found.scripts.append(source)
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile decompresses bzip2 and LZMA with no cap on the output, so a zip bomb could exhaust memory.
                found.failed.append(
                    (
                        source.name,
                        InputError(
                            f"{source.name} is not packed with deflate", "Unpack the wheel, and scan the folder."
                        ),
                    )
                )
            elif member.file_size:
                try:
                    with wheel.open(member) as packed:
                        found.sort(source, packed.read(HEAD_BYTES))
                except _ZIP_ERRORS as error:
                    found.failed.append(
                        (
                            source.name,
                            InputError(f"cannot unpack {source.name}: {error}", "Get a fresh copy of the wheel."),
                        )
                    )
    found.sources.sort(key=lambda source: source.name)
    if left_out:
        cause = f"{path} unpacks past the limit of {limit >> 20:,} MB, so {first_of(left_out[::-1])} went unread"
        found.failed.append((path, InputError(cause, "If you trust it, unpack it and scan the folder.")))


def _unpack_limit(wheel_size: int) -> int:
    return min(max(_LEAST_LIMIT, _LIMIT_PER_BYTE * wheel_size), _GREATEST_LIMIT)
