"""One pass over all of a file's code, on every core: what each function needs, and which addresses it mentions."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby
from operator import itemgetter

from gdbext.errors import InputError
from gdbext.isa import tracer
from gdbext.isa.instruction import Demand
from gdbext.isa.tracing import Step, Survey, Tracer, Wanted, functions_among
from gdbext.scan.program.code_or_data import separate
from gdbext.scan.program.layout import Layout
from gdbext.scan.program.mentions import Mentions
from gdbext.usage.spread import sampled
from gdbext.workers import in_parallel

__all__ = ["BytesDone", "Census", "take_census", "worth_indexing"]

BytesDone = Callable[[int], None]
"""A progress callback, given the number of bytes done since the last call."""

_LARGE_CODE = 64 << 20
_DISTANCE_TO_GOT = (rb"\x49\xbb(....)\0\0\0\0", rb"\xf9\xff\xff\xff.{0,32}?[\x48\x49][\xb8-\xbf](....)\0\0\0\0")
"""The `movabs` of the large code model: gcc's is to r11, and clang's follows a `lea` of its own address."""
_LONGEST_PROLOGUE = 64
_MOST_TO_FOLLOW = 3000
_CONFIRMED_BYTES = 1 << 15
"""The bytes of code that `_confirm` may recheck. It goes over only to confirm an extension for the first time."""
_MOST_CANDIDATES = 2000
_LONGEST_PADDING = 4096
_DOUBT_SPREADS = 256
"""In bytes. Data has short runs that decode well, so the neighbours of doubtful bytes are in doubt too."""


@dataclass
class Census:
    mentions: Mentions
    indexed: bool = True
    """If False, `mentions` was left empty to save time."""
    starts: "array[int]" = field(default_factory=lambda: array("Q"))
    ends: "array[int]" = field(default_factory=lambda: array("Q"))
    uses: dict[int, frozenset[Demand]] = field(default_factory=dict)
    """What each function needs beyond the baseline, by its start. One that needs nothing is left out."""
    instructions: Counter[Demand] = field(default_factory=Counter)
    askers: list[int] = field(default_factory=list)
    """The functions with an instruction that queries the CPU, such as cpuid."""
    followed: set[int] = field(default_factory=set)
    """The functions decoded along their control flow, which skips embedded data. The rest had a linear sweep."""
    thumb: dict[int, bool] = field(default_factory=dict)
    """On 32-bit Arm, for each function whose bounds were guessed: whether it was decoded as Thumb."""
    passed_over: list[tuple[int, int]] = field(default_factory=list)
    """What was taken for data between functions whose bounds were guessed."""
    code_bytes: int = 0
    undecoded_bytes: int = 0

    def function_at(self, address: int) -> int | None:
        index = bisect_right(self.starts, address) - 1
        return self.starts[index] if index >= 0 and address < self.ends[index] else None

    def end_of(self, entry: int) -> int:
        return self.ends[bisect_right(self.starts, entry) - 1]

    def users(self) -> dict[str, list[int]]:
        """The functions that use each extension."""
        kinds: dict[frozenset[Demand], list[int]] = {}
        for start, kind in self.uses.items():
            kinds.setdefault(kind, []).append(start)
        found: dict[str, list[int]] = {}
        for kind, starts in kinds.items():
            for name in {name for demand in kind for name in demand.needs}:
                found.setdefault(name, []).extend(starts)
        return found

    def blocked_by(self, demands: frozenset[Demand]) -> set[int]:
        kinds = {kind for kind in set(self.uses.values()) if kind & demands}
        return {start for start, kind in self.uses.items() if kind in kinds}

    def demands_of(self, functions: Iterable[int]) -> frozenset[Demand]:
        return frozenset().union(*{self.uses.get(start, frozenset()) for start in functions})

    def steps_of(self, layout: Layout, start: int) -> Iterable[Step]:
        data = layout.read(start, self.end_of(start) - start)
        reader = layout.tracer_for(start, data)
        return separate(reader, data, start, True).steps if start in self.followed else reader.steps(data, start)

    def extend(self, part: "Census", kinds: dict[frozenset[Demand], frozenset[Demand]]) -> None:
        self.mentions.extend(part.mentions)
        self.starts += part.starts
        self.ends += part.ends
        self.uses.update((start, kinds.setdefault(kind, kind)) for start, kind in part.uses.items())
        self.instructions.update(part.instructions)
        self.askers += part.askers
        self.thumb |= part.thumb
        self.passed_over += part.passed_over
        self.followed |= part.followed
        self.code_bytes += part.code_bytes
        self.undecoded_bytes += part.undecoded_bytes


def take_census(layout: Layout, jobs: int = 1, progress: BytesDone | None = None, indexed: bool = True) -> Census:
    wanted = Wanted.NONE if not indexed else Wanted.ALL if layout.absolute else Wanted.RELATIVE
    task = tracer(layout.arch).bytes_per_task
    size = layout.code_bytes
    chunks = list(_chunks(layout.stretches(task // 2), task))
    whole = Census(Mentions(layout.extent), indexed)
    kinds: dict[frozenset[Demand], frozenset[Demand]] = {}
    jobs = min(jobs, size // task)
    for part in in_parallel(partial(_count, layout, wanted), chunks, jobs, _killed, batch=1):
        whole.extend(part, kinds)
        if progress:
            progress(part.code_bytes)
    whole.undecoded_bytes += sum(min(high - low, size) for low, high in set(layout.not_code))
    layout.thumb |= whole.thumb
    _recover(layout, whole, wanted, kinds)
    _confirm(layout, whole)
    return whole


def _recover(layout: Layout, census: Census, wanted: Wanted, kinds: dict[frozenset[Demand], frozenset[Demand]]) -> None:
    """Adds the functions that are called, and that a sweep passed over with the table before them."""
    part = _Part(layout, wanted)

    @cache
    def targets(user: int) -> set[int | None]:
        code = layout.read(user, census.end_of(user) - user)
        return {step.target for step in layout.tracer_for(user, code).steps(code, user)}

    for low, high in census.passed_over:
        for address, user in dict(census.mentions.of(low, high)).items():
            if address >= max(part.census.ends[-1:], default=0) and address in targets(user):
                data = layout.read(address, high - address)
                part.add_doubtful(layout.tracer_for(address, data), data, address, is_entry=True)
    if part.census.starts:
        part.census.mentions.pack()
        census.undecoded_bytes -= part.census.undecoded_bytes + sum(part.census.ends) - sum(part.census.starts)
        census.extend(part.census, kinds)
        census.starts, census.ends = array("Q", sorted(census.starts)), array("Q", sorted(census.ends))


def worth_indexing(layout: Layout, is_blocked: Callable[[Demand], bool]) -> bool:
    """Whether to collect cross-references: not for a large file in which too many functions fault to trace them."""
    if _has_large_model(layout):
        return False
    if layout.code_bytes < _LARGE_CODE:
        return True
    table = list(layout.functions.items())
    sample = [(start, layout.read(start, size)) for start, size in sampled(table)]
    surveys = (layout.tracer_for(start, data).survey(data, start, Wanted.NONE) for start, data in sample)
    blocked = sum(any(map(is_blocked, survey.demands)) for survey in surveys)
    return blocked * len(table) <= _MOST_TO_FOLLOW * len(sample)


def _has_large_model(layout: Layout) -> bool:
    """Such code computes each address from that of the GOT, so that its references would be missed."""
    return layout.arch == "x86_64" and any(
        abs(address - offset + load.start() + int.from_bytes(load[1], "little") - table.start) < _LONGEST_PROLOGUE
        for address, size, offset, _ in layout.pieces
        for pattern in _DISTANCE_TO_GOT
        for load in re.compile(pattern, re.DOTALL).finditer(layout.data, offset, offset + size)
        for table in layout.offset_tables
    )


def _killed(chunk: list[range]) -> Census:
    raise InputError("a process that was reading the file was killed", "Was the file changing, or memory short?")


def _chunks(stretches: Iterable[range], least: int) -> Iterator[list[range]]:
    chunk, size = [], 0
    for stretch in stretches:
        chunk.append(stretch)
        size += len(stretch)
        if size >= least:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _count(layout: Layout, wanted: Wanted, chunk: list[range]) -> Census:
    part = _Part(layout, wanted)
    reader, two_states = tracer(layout.arch), layout.arch == "arm"
    for stretch in chunk:
        code, base = layout.read(stretch.start, len(stretch)), stretch.start
        part.census.code_bytes += len(code)
        for start, end, function in layout.units(stretch):
            data = code[start - base : end - base]
            reader = layout.tracer_for(start, data) if two_states else reader
            if function:
                survey = reader.survey(data, start, wanted)
                part.add(start, end, part.followed(reader, data, start, survey) if survey.doubtful else survey)
            elif len(data) > _LONGEST_PADDING or data.strip(reader.padding):
                part.add_unbounded(reader, data, start)
    part.census.mentions.pack()
    return part.census


def _confirm(layout: Layout, census: Census) -> None:
    """Rechecks the users of each extension, rarest first, by control flow: a sweep can take data for instructions."""
    budget = _CONFIRMED_BYTES
    for name, starts in sorted(census.users().items(), key=lambda item: (len(item[1]), item[0])):
        confirmed = False
        for start in sorted(starts[:_MOST_CANDIDATES], key=lambda start: census.end_of(start) - start):
            if confirmed and budget < census.end_of(start) - start:
                break
            if start not in census.followed:
                census.followed.add(start)
                budget -= _recount(layout, census, start)
            confirmed = confirmed or any(name in demand.needs for demand in census.uses.get(start, ()))
    census.instructions = +census.instructions


def _recount(layout: Layout, census: Census, start: int) -> int:
    data = layout.read(start, census.end_of(start) - start)
    reader = layout.tracer_for(start, data)
    steps, undecoded = separate(reader, data, start, True)
    census.undecoded_bytes += undecoded
    census.instructions.subtract(reader.survey(data, start, Wanted.NONE).demands)
    census.instructions.update(demands := _demands(steps))
    census.uses[start] = frozenset(demands)
    if not demands:
        del census.uses[start]
    return len(data)


def _demands(steps: Iterable[Step]) -> Counter[Demand]:
    return Counter(step.demand for step in steps if step.demand)


class _Part:
    def __init__(self, layout: Layout, wanted: Wanted) -> None:
        self._layout, self._wanted = layout, wanted
        self._kinds: dict[frozenset[Demand], frozenset[Demand]] = {}
        self.census = Census(Mentions(layout.extent))

    def followed(self, reader: Tracer, data: bytes, start: int, survey: Survey) -> Survey:
        steps, undecoded = separate(reader, data, start, True)
        self.census.undecoded_bytes += undecoded
        self.census.followed.add(start)
        addresses = {*survey.addresses, *(step.target for step in steps if step.target)}
        singly = (reader.survey(data[s.address - start : s.end - start], s.address, Wanted.NONE) for s in steps)
        return Survey(_demands(steps), addresses, survey.asks_cpu and any(one.asks_cpu for one in singly))

    def add_unbounded(self, reader: Tracer, data: bytes, start: int) -> None:
        """Trusts a linear sweep for the functions that are far from anything that may be data."""
        skipped = -start % reader.alignment
        guessed = list(reader.guess_functions(data[skipped:], start + skipped, self._wanted))
        if guessed and start in self._layout.functions:  # an entry may be a nop
            guessed[0] = (start, *guessed[0][1:])
        starts, ends = [low for low, _, _ in guessed], [high for _, high, _ in guessed]
        in_doubt = bytearray(len(guessed))
        for low, high, survey in guessed:
            # A known entry that ends so soon may have jumped over a table, which only its control flow shows.
            if survey.doubtful or (high - start < _DOUBT_SPREADS and start in self._layout.functions):
                first, last = bisect_right(ends, low - _DOUBT_SPREADS), bisect_left(starts, high + _DOUBT_SPREADS)
                in_doubt[first:last] = b"\1" * (last - first)
        for doubted, group in groupby(zip(in_doubt, guessed, strict=True), itemgetter(0)):
            functions = [function for _, function in group]
            if doubted:
                low = start + skipped if functions[0] is guessed[0] else functions[0][0]
                self.add_doubtful(reader, data[low - start : functions[-1][1] - start], low)
            for function in () if doubted else functions:
                self.add(*function)

    def add_doubtful(self, reader: Tracer, data: bytes, start: int, is_entry: bool = False) -> None:
        steps, undecoded = separate(reader, data, start, is_entry or start in self._layout.functions)
        self.census.undecoded_bytes += undecoded
        functions = list(functions_among(steps))
        edges = [*(found[0].address for found in functions), start + len(data)]
        gaps = zip([start, *(found[-1].end for found in functions)], edges, strict=True)
        self.census.passed_over += ((low, high) for low, high in gaps if low < high and undecoded and not is_entry)
        for found, following in zip(functions, edges[1:], strict=True):
            low = start if found is functions[0] and start in self._layout.functions else found[0].address
            high = found[-1].end
            pool = following if self._layout.arch == "arm" else high  # Arm's literal pool follows the function
            survey = reader.survey(data[low - start : pool - start], low, self._wanted)
            self.census.followed.add(low)
            if self._layout.arch == "arm":
                self.census.thumb[low] = reader.isa.name == "thumb"
            self.add(low, high, survey._replace(demands=_demands(found)))

    def add(self, start: int, end: int, survey: Survey) -> None:
        census, layout = self.census, self._layout
        demands, addresses, asks_cpu, _ = survey
        census.starts.append(start)
        census.ends.append(end)
        if layout.fixups:
            addresses = {*addresses, *layout.fixups_in(start, end).values()}
        elif layout.anchor is not None:
            addresses = {*addresses, *(layout.anchor + a & 0xFFFFFFFF for a in addresses if not start <= a < end)}
        if addresses and self._wanted is not Wanted.NONE:
            census.mentions.add(start, end, addresses)
        if asks_cpu:
            census.askers.append(start)
        if demands:
            kind = frozenset(demands)
            census.uses[start] = self._kinds.setdefault(kind, kind)
            for demand, count in demands.items():
                census.instructions[demand] += count
