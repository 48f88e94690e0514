"""Where a file tests the CPU. The answer is followed from CPUID or the hwcaps into variables, fields and results."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence

from gdbext.isa import tracer
from gdbext.isa.instruction import Flow
from gdbext.isa.tracing import Step
from gdbext.scan.analysis.origins import ANSWER, ARGUMENTS, CHOSEN, CPU, DATA, FIELD, FOREIGN, NEAR_FIELD, VERDICT
from gdbext.scan.analysis.trace import STACK, CallSummary, Trace, Value
from gdbext.scan.analysis.values import trace
from gdbext.scan.program.layout import Root
from gdbext.scan.program.links import Links
from gdbext.usage.cpu_checks import CPU_FILES, CPU_IMPORTS

__all__ = ["Checks"]

# Standard functions by which a program may learn of the CPU, or of a choice that somebody made for it.
_ASKS_OUTSIDE = re.compile(r".*(?:getenv|getopt|setjmp|fork|syscall|prctl|dlv?sym|(?<!\w)system$|popen|spawn).*")
_READS_OUTSIDE = re.compile(
    r".*(?:sysconf|open|access|stat(?:64)?$|scanf|fgets|getline|(?<!th)read|wait|Import|Call).*"
)
_ONLY_FETCHES = re.compile(r".*(?:open|close|alloc|(?<!th)read|gets|getline|getdelim|errno).*")
# What a function may call, and still be doing nothing but test the CPU.
_INCIDENTAL = re.compile(r"__stack_chk_fail|__cxa_guard_\w+|pthread_once|getenv|str\w+|mem\w+")
_HWCAPS = (16, 26, 29, 30, 15)  # AT_HWCAP to AT_HWCAP4, and AT_PLATFORM
_LARGEST_FUNCTION, _LARGEST_HELPER, _LARGEST_STUB = 1 << 19, 400, 32
_LARGEST_RELAY = 6000
"""A larger function that does not ask the CPU itself is taken to use the answer, not to pass it on."""
_MOST_HOPS = 7
_LONGEST_TABLE = 512
_FIRST_WIDE_FIELD = 32
"""A field as wide as a pointer, at a smaller offset, would be taken for every other."""


class Checks:
    def __init__(self, links: Links, budget: int, probes_elsewhere: Collection[str] = ()) -> None:
        """`budget` is how many instructions may be traced. `probes_elsewhere` are imports that tell of the CPU."""
        self.links, self.layout, self.census, self.budget = links, links.layout, links.census, budget
        self.probes: dict[int, CallSummary] = {}
        """The functions that give their caller an answer."""
        self._chosen: set[int] = set()
        """The pointers that are set by one."""
        self.variables: dict[int, int] = {}
        """The origins of each byte that holds one."""
        self.writers: dict[int, list[int]] = {}
        """By the address of a word, the functions that store an answer in it."""
        self._fields: set[tuple[int, int]] = set()
        self._offsets: set[int] = set()
        """Of the bytes of all fields that are given one, even those too common to count."""
        self._traces: dict[int, Trace | None] = {}
        self._result = tracer(self.layout.arch).result
        self._telling = CPU_IMPORTS.union(probes_elsewhere)
        resolvers = {start for start, root in self.layout.roots.items() if root is Root.RESOLVER}
        self.consulting = set(resolvers)
        """The functions that have an answer at hand."""
        self._told = set(resolvers)
        """Those to which any argument or call may bring one."""
        self._askers: frozenset[int] = frozenset()
        files = [f for name in CPU_FILES for at in links.places_of(name) for f in links.mentioning(at, at + 1)]
        self.getauxval: frozenset[int] = frozenset()  # finding it traces constructors, which reads this
        self.getauxval = frozenset(self._own_getauxval())
        self._told.update(files)
        slots = [slot for slot, name in self.layout.imports.items() if name in self._telling]
        importing = [function for slot in slots for function in links.users(slot, slot + self.layout.word_size)]
        importing += [function for start in self.getauxval for function in links.users(start, start + 1)]
        self._askers = frozenset([*self.census.askers, *self._told - resolvers, *importing])
        self.any = bool(self._askers or resolvers)
        """Whether the file tests the CPU at all."""
        imports = set(self.layout.imports.values())
        self.may_ask = self.any or not imports <= self.layout.standard or any(map(_ASKS_OUTSIDE.fullmatch, imports))
        """Whether its variables and results could hold an answer."""
        self._follow()

    def _follow(self) -> None:
        self.consulting |= self._askers
        pending = deque((function, 0) for function in self._smallest_first(self._askers))
        waiting = set(self._askers)
        while pending:
            function, hops = pending.popleft()
            waiting.discard(function)
            self._traces.pop(function, None)
            small = self._size(function) <= _LARGEST_RELAY
            if hops < _MOST_HOPS and (small or not hops) and (found := self.trace(function)):
                users = self._smallest_first(set(self._learn(function, found)) - waiting)
                self.consulting.update(users)
                waiting.update(users)
                pending += ((user, hops + 1) for user in users)
        self._traces.clear()  # they were made with less knowledge

    def _smallest_first(self, functions: Collection[int]) -> list[int]:
        return sorted(functions, key=lambda function: (self._size(function), function))

    def _size(self, function: int) -> int:
        return self.census.end_of(function) - function

    def _learn(self, function: int, found: Trace) -> Iterator[int]:
        """Yields the functions that have something new at hand."""
        self._chosen.update(store.address for store in found.stores if store.address and store.origins & CHOSEN)
        word_size = self.layout.word_size
        for address, _, offset, size, origins in found.stores:
            if address is None and origins & ANSWER:
                self._offsets.update(range(offset, offset + (size or 1)))
            if address is None and origins & CPU and (size <= 4 or offset >= _FIRST_WIDE_FIELD):
                self._fields.add((offset, size))
            elif address and address < STACK and address not in self._chosen:
                known, end = self.variables.get(address, 0), address + (size or 1)
                for word in range(address - address % word_size, end, word_size) if origins & ANSWER else ():
                    self.writers[word] = list(dict.fromkeys([*self.writers.get(word, ()), function]))
                if origins & ANSWER & ~known:
                    self.variables.update(dict.fromkeys(range(address, end), origins & ANSWER | known))
                    yield from self._readers(address, end)
        outcome = found.outcome
        gives = outcome.results.get(self._result, 0) & ANSWER or any(store.origins & CPU for store in outcome.stores)
        # One that goes on to use an extension has spent the answer, and its result is that of the work.
        used = (function, *(self.layout.pointers.get(site.address, site.address) for site in found.sites))
        if gives and self.probes.get(function) != outcome and not any(map(self._does_work, used)):
            self.probes[function] = outcome
            yield from self.links.users(function, function + 1)
            for slot in self.links.slots_holding(function, function + 1):
                yield from self.links.users(slot, slot + 1)

    def _only_concludes(self, function: int, steps: Sequence[Step]) -> bool:
        """Whether it asks the CPU, or calls nothing but what does."""
        callees = {self.links.destination(step.target or 0) for step in steps if step.flow is Flow.CALL}
        if function in self._askers or not self._askers.isdisjoint(callees):
            return True
        return all(
            _INCIDENTAL.fullmatch(self.layout.imports.get(callee, "")) for callee in callees - self.probes.keys()
        )

    def _does_work(self, address: int) -> bool:
        function = self.links.destination(address)
        demands = () if function in self.census.askers else self.census.uses.get(function, ())
        return any(demand.faults and demand.needs != {"xsave"} for demand in demands)

    def _readers(self, low: int, high: int) -> set[int]:
        """Also those that have the address of the structure or the array that it is part of."""
        links, nearest = self.links, self.census.mentions.nearest(low - 1)
        found = links.users(nearest if nearest and low - nearest <= _LONGEST_TABLE else low, high)
        return found.union(*(links.users(slot, slot + 1) for slot in links.slots_holding(low - _LONGEST_TABLE, low)))

    def _own_getauxval(self) -> Iterator[int]:
        """The C library has its own getauxval. What shows it is a tiny constructor that passes it AT_HWCAP."""
        if self.layout.arch in ("x86_64", "i386"):
            return
        for start, root in self.layout.roots.items():
            tiny = root is Root.CONSTRUCTOR and self.is_helper(start) and self._size(start) <= 2 * _LARGEST_STUB
            calls = (site for site in found.sites if site.arguments) if tiny and (found := self.trace(start)) else ()
            asking = (call.address for call in calls if call.arguments and call.arguments[0][1] in _HWCAPS[:2])
            yield from (self.links.destination(address) for address in asking if not self.links.import_at(address))

    def is_helper(self, function: int) -> bool:
        starts_one = self.census.function_at(function) == function
        return starts_one and self._size(function) <= _LARGEST_HELPER and not self._does_work(function)

    def trace(self, function: int) -> Trace | None:
        """None where it is too large, or the budget is spent."""
        size = self._size(function)
        if function not in self._traces and (size <= _LARGEST_STUB or (size <= _LARGEST_FUNCTION and self.budget > 0)):
            self._traces[function] = None  # while it is being traced
            if graph := self.links.graph(function):
                steps, blocks = graph
                self.budget -= len(steps)
                pure = function in self.consulting and self._only_concludes(function, steps)
                reader = self.layout.tracer_for(function, self.layout.read(function, size))
                given, concludes = CPU * (function in self._told), CPU if pure else VERDICT
                self._traces[function] = trace(self, reader, steps, blocks, given, concludes)
        return self._traces.get(function)

    def loaded(self, address: int, size: int, indexed: bool) -> Value:
        layout = self.layout
        if name := layout.imports.get(address):
            return (CPU if name in self._telling else 0 if name in layout.standard else FOREIGN), address
        if held := self.variables.keys() & range(address, address + (_LONGEST_TABLE if indexed else size or 1)):
            return max(map(self.variables.__getitem__, held), key=lambda origins: origins & CPU) | DATA, None
        piece = layout.piece_at(address)
        constant = piece is not None and piece.constant
        pointer = None if indexed else layout.pointers.get(address)
        if pointer is not None and (constant or layout.is_fixed(address) or pointer in self.probes):
            return 0, pointer
        if constant:
            return 0, layout.word(address) if size == layout.word_size and not indexed else None
        return DATA, None

    def is_address(self, number: int) -> bool:
        return self.links.is_address(number)

    def in_field(self, offset: int, size: int) -> int:
        return DATA | (FIELD if offset >= _FIRST_WIDE_FIELD else NEAR_FIELD) * ((offset, size) in self._fields)

    def may_hold_answer(self, offset: int) -> bool:
        return offset in self._offsets or not self._askers

    def pointing(self, address: int) -> int:
        return self.variables.get(address, 0)

    def _imported(self, name: str, arguments: tuple[Value, ...]) -> int:
        """The origins of its result, in its own terms."""
        first, number = arguments[0]
        if name in self._telling:
            return CPU * (number in (None, *_HWCAPS) or "getauxval" not in name)
        if name not in self.layout.standard or _ASKS_OUTSIDE.fullmatch(name) or _READS_OUTSIDE.fullmatch(name):
            return FOREIGN
        if name.endswith("cmp") or name == "strstr":
            return ARGUMENTS[0] | ARGUMENTS[1]
        return first & (DATA | FOREIGN) * name.startswith(("str", "ato"))

    def called(self, address: int | None, arguments: tuple[Value, ...]) -> CallSummary:
        result = self._result
        if address is None:
            return CallSummary({result: DATA | FOREIGN})
        function = self.links.destination(address)
        if name := self.layout.imports.get(function):
            return CallSummary({result: self._imported(name, arguments)}, may_answer=not _ONLY_FETCHES.fullmatch(name))
        if function in self.getauxval:
            return CallSummary({result: CPU if arguments[0][1] in _HWCAPS else DATA})
        found = self.probes.get(function)
        if found is None and any(origins & CPU for origins, _ in arguments) and self.is_helper(function):
            found = traced.outcome if (traced := self.trace(function)) else None
        if found is None:
            return CallSummary({result: DATA}, local=True)
        return CallSummary({**found.results, result: found.results.get(result, 0) | DATA}, found.stores, local=True)
