"""Feeds damaged copies of cores, GPU dumps and texts to `gdbext explain`, and keeps each that it does not take well.

python tools/fuzz.py [--seconds N] [--seed N] SAMPLE...

Taking it well is a report or a `GdbextError`, within the limits on time and memory.
"""

import argparse
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from gdbext import api
from gdbext.render.json import from_dict
from gdbext.render.markdown import as_markdown
from gdbext.render.results import document_of

SECONDS_EACH = 10
MEMORY_BYTES = 2 << 30
EDGES = [bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x01\0\0\0\0\0\0\x80", b"\xff\xff"]


class TooSlow(BaseException):
    pass


def damaged(sample: bytes, others: list[bytes], dice: random.Random) -> bytes:
    data = bytearray(sample)
    binary = sample.startswith(b"\x7fELF")
    for _ in range(dice.choice((1, 2, 4, 16, 64))):
        # Headers and notes are at either end.
        reach = min(len(data), dice.choice((256, 4096, 16384, len(data)))) or 1
        at = dice.choice((dice.randrange(reach), max(0, len(data) - 1 - dice.randrange(reach))))
        donor = sample if binary else dice.choice([other for other in others if not other.startswith(b"\x7fELF")])
        start = dice.randrange(len(donor))
        piece = dice.choice((dice.randbytes(1), donor[start : start + dice.choice((4, 8, 80))]))
        if binary:
            piece = dice.choice((piece, *dice.sample(EDGES, 1)))
            data[at : at + len(piece)] = piece
        else:
            data[at : at + dice.choice((0, 1, 20))] = piece * dice.choice((1, 1, 1, 200))
    return bytes(data[: dice.randrange(len(data) + 1)] if dice.random() < 0.1 else data)


def give_up(number: int, frame: object) -> None:
    raise TooSlow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("samples", nargs="+", type=Path)
    args = parser.parse_args()
    samples = [path.read_bytes() for path in args.samples]
    dice = random.Random(args.seed)
    folder = Path(tempfile.mkdtemp(prefix="gdbext-fuzz-"))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, give_up)
    end, tried, failures = time.monotonic() + args.seconds, 0, set()
    while time.monotonic() < end:
        tried += 1
        path = folder / str(tried)
        path.write_bytes(damaged(dice.choice(samples), samples, dice))
        signal.alarm(SECONDS_EACH)
        try:
            as_markdown(document_of(from_dict(api.to_dict(api.explain(path)))))
        except api.GdbextError:
            pass
        except (Exception, TooSlow) as error:
            place = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, TooSlow) else -1]
            if (place.filename, place.lineno) not in failures:
                failures.add((place.filename, place.lineno))
                print(f"{path}: {error!r} at {place.filename}:{place.lineno}")
                continue
        finally:
            signal.alarm(0)
        path.unlink()
    print(f"{tried} inputs, {len(failures)} kinds of failure")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
