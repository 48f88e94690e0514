"""What x86's instructions mean, from a mnemonic and operands in Intel's order. No decoder is involved.

Of a vector register only the low 128 bits are followed, as two halves: compilers move pairs of pointers through them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from gdbext.isa import ir, values
from gdbext.isa.ir import ANY, FLAGS, Action, Apply, Expression, Load, Meaning, Register, Set, Store, low, number
from gdbext.isa.tracing import Memory
from gdbext.isa.values import Flag
from gdbext.isa.x86.operands import Operand, whole_register

__all__ = ["lift"]

_CONDITIONS = {"e": Flag.EQUAL, "b": Flag.BELOW, "be": Flag.NOT_ABOVE, "s": Flag.NEGATIVE, "l": Flag.LESS}
_CONDITIONS |= {"ne": ~Flag.EQUAL, "ae": ~Flag.BELOW, "a": ~Flag.NOT_ABOVE, "ns": ~Flag.NEGATIVE, "ge": ~Flag.LESS}
_CONDITIONS |= {"le": Flag.NOT_GREATER, "g": ~Flag.NOT_GREATER}
_WIDTHS = ((r"[a-d][lh]|[sd]il|[sb]pl|r\d+[bl]", 8), (r"[a-d]x|[sd]i|[sb]p|r\d+w", 16), (r"e..|r\d+d", 32), ("r.+", 64))
_LOGIC = {"and": values.bit_and, "test": values.bit_and, "or": values.bit_or, "xor": values.bit_xor}
_SHIFTS = {"shl": values.shift_left, "sal": values.shift_left, "shr": values.shift_right, "sar": values.shift_signed}
_SIGN_EXTENDS = {"cbw": ("ax", "al"), "cwde": ("eax", "ax"), "cdqe": ("rax", "eax")}
_ONLY_READS = re.compile(
    r"v?ptest|v?u?comis[sd]|v?pcmp[ei]str\w+|i?div|mul|f(?:i?ld|i?(?:add|sub|mul|div|com))\w*|ldmxcsr"
)
_KEEPS_FLAGS = re.compile(r"bswap|rorx|s[ah][lr]x|mulx|pdep|pext|cdq|cqo|cwd|crc32|movbe")
_OVERWRITES = re.compile(r"v?mov\w*|v?cvt\w+|v?pshuf[dlh]w?|[lt]zcnt|popcnt|bextr|andn|rorx|s[ah][lr]x|v?p(?:ex|mo)\w+")
_HIDDEN_RESULTS = (
    (re.compile(r"i?div|i?mul|rdtscp?|rdpkru"), ("ax", "dx")),
    (re.compile(r"cdq|cqo|cwd|cmpxchg(?:8|16)b"), ("dx",)),
    (re.compile(r"cmpxchg\w*|lahf|xlatb?|xbegin"), ("ax",)),
    (re.compile(r"rdtscp|v?pcmp[ei]stri\w*|loop\w*"), ("cx",)),
)
_STRINGS = re.compile(r"(?:stos|movs|lods|scas|cmps)([bwdq])")
_ID_BIT = 21
_FLAGS, _SP, _SPARE = Register(FLAGS), Register("sp"), Register("spare")
_UPPER = " upper"


def lift(mnemonic: str, operands: Sequence[Operand], word_size: int, repeats: bool) -> Meaning:
    lifter = _X86Lifter(mnemonic, operands, word_size, repeats)
    if mnemonic in ("call", "jmp"):
        return Meaning(target=lifter.read(lifter.first))
    if mnemonic[0] == "j" or mnemonic.startswith("loop"):
        return Meaning(() if mnemonic[0] == "j" else (Set("cx", ANY),), taken=_holds(mnemonic[1:]))
    return Meaning(tuple(getattr(lifter, _method(mnemonic))()))


class _X86Lifter:
    """One instruction. `_METHODS` says which of these lifts it."""

    def __init__(self, mnemonic: str, operands: Sequence[Operand], word_size: int, repeats: bool) -> None:
        self.mnemonic, self.operands, self.word_size, self.repeats = mnemonic, operands, word_size, repeats
        self.first, self.last = (operands[0], operands[-1]) if operands else (0, 0)
        self.width = self._width(self.first)

    def _width(self, operand: Operand) -> int:
        if isinstance(operand, str):
            return _register(operand)[2]
        return 8 * (operand.size if isinstance(operand, Memory) and operand.size else self.word_size)

    def _whole(self, source: Expression, width: int) -> Expression:
        pointer = width == 32 == 8 * self.word_size
        return Apply(values.wrap, source, number((1 << 32) - 1)) if pointer else low(source, width)

    def _place(self, place: Memory, skipped: int = 0) -> Load:
        pointer: Expression = Register(place.base) if place.base else ir.Fixed(place.offset)
        offset = (place.offset if place.base else 0) + skipped
        if place.base and _is_large(place.offset) and self.word_size == 8:
            pointer, offset = Apply(values.add, pointer, ir.Immediate(place.offset)), skipped
        if place.second and place.second == place.base and not place.shift:
            pointer = ir.shifted(pointer, 1) if isinstance(pointer, Register) else ir.opaque(pointer)
        elif place.second:
            # A negative offset is taken off the index, and must not move the pointer into another object.
            pointer, offset = ir.plus(pointer, max(offset, 0)), min(offset, 0)
            pointer = Apply(values.add, pointer, ir.shifted(Register(place.second), place.shift))
            pointer = self._whole(pointer, 8 * self.word_size)
        return Load(pointer, offset, min(place.size or self.word_size, 8))

    def read(self, operand: Operand, upper: bool = False) -> Expression:
        if isinstance(operand, str):
            name, shift, width = _register(operand)
            whole = Register(name + _UPPER * upper)
            return whole if width >= 8 * self.word_size else low(ir.shifted(whole, -shift), width)
        if isinstance(operand, Memory):
            return self._place(operand, 8 * upper)
        return ir.Immediate(operand) if _is_large(operand) else number(operand & (1 << min(self.width, 64)) - 1)

    def write(self, operand: Operand, source: Expression, upper: bool = False) -> Iterator[Action]:
        if isinstance(operand, Memory):
            yield Store(self._place(operand, 8 * upper), source)
        elif isinstance(operand, str):
            name, shift, width = _register(operand)
            narrow = ir.inserted(Register(name), source, shift, width) if width < 32 else self._whole(source, width)
            yield Set(name + _UPPER * upper, narrow)

    def _write_halves(self, lower: Expression, upper: Expression) -> Iterator[Action]:
        yield Set("spare", upper)
        yield from self.write(self.first, lower)
        yield from self.write(self.first, _SPARE, upper=True)

    def _further_words(self, operand: Operand) -> list[Load]:
        """Of a vector in memory, those after its first two."""
        if not isinstance(operand, Memory) or operand.size > 64:
            return []
        return [self._place(operand, skipped) for skipped in range(16, operand.size, 8)]

    def nothing(self) -> Iterable[Action]:
        return ()

    def unknown(self) -> Iterator[Action]:
        mnemonic, first = self.mnemonic, self.first
        sources = self.operands[bool(_OVERWRITES.fullmatch(mnemonic)) :]
        reads = [self.read(operand) for operand in sources if not isinstance(operand, int)]
        reads += [self.read(operand, upper=True) for operand in sources if self._width(operand) > 64]
        reads += [word for operand in sources for word in self._further_words(operand)]
        yield Set("spare", ir.opaque(*reads))
        one_operand = mnemonic == "imul" and len(self.operands) == 1
        if not (_ONLY_READS.fullmatch(mnemonic) or one_operand):
            yield from self.write(first, _SPARE)
            yield from self.write(first, _SPARE, upper=True) if self.width > 64 else ()
            yield from (Store(word, _SPARE) for word in self._further_words(first))
        if mnemonic in ("xadd", "mulx"):
            yield from self.write(self.operands[1], _SPARE)
        for pattern, names in _HIDDEN_RESULTS:
            yield from (Set(name, ANY) for name in names if pattern.fullmatch(mnemonic))
        on_vectors = any(self._width(operand) > 64 for operand in self.operands)
        if _ONLY_READS.fullmatch(mnemonic) or not (on_vectors or _KEEPS_FLAGS.fullmatch(mnemonic)):
            yield Set(FLAGS, ir.compared(_SPARE, ANY, 64))

    def string(self) -> Iterator[Action]:
        if any(isinstance(operand, str) and self._width(operand) > 64 for operand in self.operands):
            yield from self.move_low() if self.mnemonic == "movsd" else self.unknown()
            return
        count = Register("cx") if self.repeats else number(1)
        size = ir.shifted(count, "bwdq".index(self.mnemonic[-1]))
        if self.mnemonic.startswith("stos"):  # only zeros are the same in each width
            zeros = ir.holds(ir.compared(Register("ax"), number(0), 64), Flag.EQUAL)
            yield ir.Fill(Register("di"), size, ir.Select(zeros, number(0), ir.opaque(Register("ax"))))
        elif self.mnemonic.startswith("movs"):
            yield ir.Fill(Register("di"), size, ir.opaque(Register("si")))
        else:
            yield from (Set(FLAGS, ANY), *[Set("ax", ANY)] * self.mnemonic.startswith("lods"))
        yield Set("di", Apply(values.add, Register("di"), size) if self.mnemonic[0] in "sm" else ANY)
        moved = ["si"] * (not self.mnemonic.startswith(("stos", "scas"))) + ["cx"] * self.repeats
        yield from (Set(name, ir.opaque(Register(name))) for name in moved)

    def move(self) -> Iterator[Action]:
        if self.width <= 64:
            return self.write(self.first, self.read(self.last))
        return self._write_halves(self.read(self.last), self.read(self.last, upper=True))

    def move_low(self) -> Iterator[Action]:
        source = low(self.read(self.last), 32 if self.mnemonic in ("movd", "movss") else 64)
        if self.mnemonic == "movss" and isinstance(self.last, str) and isinstance(self.first, str):
            return self.unknown()
        keeps = self.mnemonic.startswith("movl") or (self.mnemonic == "movsd" and isinstance(self.last, str))
        return self.write(self.first, source) if keeps or self.width <= 64 else self._write_halves(source, number(0))

    def move_high(self) -> Iterator[Action]:
        if isinstance(self.first, Memory):
            return self.write(self.first, self.read(self.last, upper=True))
        to_upper = self.mnemonic != "pinsrq" or self.last == 1
        return self.write(self.first, self.read(self.operands[1]), to_upper)

    def interleave(self) -> Iterator[Action]:
        ours, theirs = self.read(self.first), self.read(self.last)
        if self.width != 128:
            return self.unknown()
        upper = ir.inserted(theirs, ir.shifted(ours, -32), 0, 32)
        return self._write_halves(ir.inserted(ours, theirs, 32, 32), upper)

    def vector_logic(self) -> Iterator[Action]:
        operator = _LOGIC[self.mnemonic.removeprefix("p").removesuffix("ps").removesuffix("pd")]
        if operator is values.bit_xor and self.first == self.last:
            return self._write_halves(number(0), number(0))
        return self._write_halves(
            *(Apply(operator, self.read(self.first, h), self.read(self.last, h)) for h in (False, True))
        )

    def sign_extend(self) -> Iterator[Action]:
        to, source = _SIGN_EXTENDS.get(self.mnemonic) or (self.first, self.last)
        return self.write(to, ir.signed(self.read(source), self._width(source)))

    def lea(self) -> Iterator[Action]:
        place = self._place(self.last) if isinstance(self.last, Memory) else None
        if (
            isinstance(self.last, Memory)
            and self.last.second
            and not self.last.base
            and not _is_large(self.last.offset)
        ):
            return self.write(
                self.first, ir.plus(ir.shifted(Register(self.last.second), self.last.shift), self.last.offset)
            )
        return self.write(self.first, ir.plus(place.pointer, place.offset) if place else ANY)

    def exchange(self) -> Iterator[Action]:
        first, last = sorted((self.first, self.last), key=lambda operand: isinstance(operand, str))
        yield Set("spare", self.read(first))
        yield from self.write(first, self.read(last))
        yield from self.write(last, _SPARE)

    def push(self) -> Iterator[Action]:
        source = self.read(self.first) if self.operands else ir.inserted(ANY, Register(ir.ID_FLAG), _ID_BIT, 1)
        yield Store(Load(_SP, -self.word_size, self.word_size), source)
        yield Set("sp", ir.plus(_SP, -self.word_size))

    def pop(self) -> Iterator[Action]:
        top = Register("bp") if self.mnemonic == "leave" else _SP
        yield Set("spare", Load(top, 0, self.word_size))
        yield Set("sp", ir.plus(top, self.word_size))
        if self.operands or self.mnemonic == "leave":
            yield from self.write(self.first or "ebp" if self.word_size == 4 else self.first or "rbp", _SPARE)
        else:
            yield from (Set(FLAGS, ANY), Set(ir.ID_FLAG, low(ir.shifted(_SPARE, -_ID_BIT), 1)))

    def logic(self) -> Iterator[Action]:
        first, same = self.read(self.first), self.first == self.last
        result = Apply(_LOGIC[self.mnemonic], first, self.read(self.last))
        if self.word_size == 4 and self.first == "esp" and isinstance(self.last, int):
            result = Apply(values.bit_and, first, number(self.last | -1 << 32))
        yield Set("spare", number(0) if same and self.mnemonic == "xor" else first if same else result)
        yield Set(FLAGS, ir.compared(_SPARE, number(0), self.width))
        yield from self.write(self.first, _SPARE) if self.mnemonic != "test" else ()

    def invert(self) -> Iterator[Action]:
        return self.write(self.first, ir.inverted(self.read(self.first)))

    def subtract(self) -> Iterator[Action]:
        first, second = number(0) if self.mnemonic == "neg" else self.read(self.first), self.read(self.last)
        if self.first == self.last and self.mnemonic != "neg":
            first = second = number(0)
        if self.first not in ("rsp", "esp") or self.mnemonic == "cmp":
            yield Set(FLAGS, ir.compared(first, second, self.width))
        yield from self.write(self.first, Apply(values.subtract, first, second)) if self.mnemonic != "cmp" else ()

    def add(self) -> Iterator[Action]:
        first = self.read(self.first)
        second = {"inc": number(1), "dec": number(-1)}.get(self.mnemonic) or self.read(self.last)
        flags: Expression = Apply(values.sum_flags(self.width, True), first, second)
        if self.mnemonic != "add":
            flags = ir.with_carry(ir.inserted(flags, ANY, Flag.NOT_ABOVE, 1), _holds("b"))
        yield from [Set(FLAGS, flags)] * (self.first not in ("rsp", "esp"))
        doubles = self.mnemonic == "add" and self.first == self.last
        yield from self.write(self.first, ir.shifted(first, 1) if doubles else Apply(values.add, first, second))

    def with_carry(self) -> Iterator[Action]:
        operator, same = values.add if self.mnemonic == "adc" else values.subtract, self.first == self.last
        start = (
            number(0)
            if same and self.mnemonic == "sbb"
            else Apply(operator, self.read(self.first), self.read(self.last))
        )
        yield Set("spare", Apply(operator, start, _holds("b")))
        yield Set(FLAGS, Apply(values.result_flags(self.width), _SPARE, _SPARE))
        yield from self.write(self.first, _SPARE)

    def multiply(self) -> Iterator[Action]:
        if len(self.operands) == 1:
            yield from self.unknown()
        else:
            yield from self.write(
                self.first, Apply(values.multiply, self.read(self.operands[-2]), self.read(self.last))
            )
            yield Set(FLAGS, ANY)

    def shift(self) -> Iterator[Action]:
        width, value = self.width, self.read(self.first)
        count = self.last if len(self.operands) > 1 else 1
        by = low(self.read(count), 6 if width == 64 else 5)
        yield Set(
            "spare", Apply(_SHIFTS[self.mnemonic], ir.signed(value, width) if self.mnemonic == "sar" else value, by)
        )
        if isinstance(count, int) and 0 < count < width:
            carry = ir.shifted(value, count - width if self.mnemonic in ("shl", "sal") else 1 - count)
            yield Set(FLAGS, ir.with_carry(Apply(values.result_flags(width), _SPARE, _SPARE), carry))
        else:
            yield Set(FLAGS, ANY)
        yield from self.write(self.first, _SPARE)

    def bit(self) -> Iterator[Action]:
        if isinstance(self.first, Memory) and not isinstance(self.last, int):
            yield from self.unknown()
            return
        value, index = self.read(self.first), low(self.read(self.last), self.width.bit_length() - 1)
        yield Set(FLAGS, ir.with_carry(ANY, Apply(values.shift_right, value, index)))
        bit = Apply(values.shift_left, number(1), index)
        changed = (
            Apply(values.bit_or, value, bit)
            if self.mnemonic == "bts"
            else Apply(values.bit_and, value, ir.inverted(bit))
        )
        yield from self.write(self.first, changed) if self.mnemonic != "bt" else ()

    def trailing_zeros(self) -> Iterator[Action]:
        """Without BMI1, `tzcnt` runs as `bsf`, whose result for zero is undefined."""
        source, width = self.read(self.last), number(self.width)
        count = Apply(values.leading_zeros, Apply(values.reverse, source, width), width)
        yield Set(FLAGS, ir.compared(source, number(0), self.width) if self.mnemonic == "bsf" else ir.opaque(source))
        is_zero = ir.holds(ir.compared(source, number(0), self.width), Flag.EQUAL)
        yield from self.write(self.first, ir.Select(is_zero, ir.opaque(self.read(self.first)), count))

    def set_if(self) -> Iterator[Action]:
        return self.write(self.first, _holds(self.mnemonic.removeprefix("set")))

    def move_if(self) -> Iterator[Action]:
        return self.write(self.first, ir.Select(_holds(self.mnemonic[4:]), self.read(self.last), self.read(self.first)))

    def cpuid(self) -> Iterator[Action]:
        leaf, subleaf = low(Register("ax"), 32), low(Register("cx"), 32)
        yield Set("spare", ir.Ask("eax", leaf, subleaf))
        yield from (Set(name, ir.Ask(f"e{name}", leaf, subleaf)) for name in ("bx", "dx", "cx"))
        yield Set("ax", _SPARE)

    def xgetbv(self) -> Iterator[Action]:
        answer = ir.Ask("xcr", low(Register("cx"), 32), ANY)
        yield from (Set("ax", low(answer, 32)), Set("dx", ir.shifted(answer, -32)))

    def shadow_stack(self) -> Iterator[Action]:
        """It changes nothing unless shadow stacks are on, so code gives it a register that holds zero."""
        return self.write(self.first, ir.Select(ir.Ask("user_shstk", ANY, ANY), ANY, number(0)))


_METHODS = {
    "nothing": r"nop|endbr\d+|pause|[lms]fence|prefetch\w*|ret|cld|vzeroupper|emms",
    "string": _STRINGS.pattern,
    "move": r"mov|movabs|movzx|mov[au]p[sd]|movdq[au]",
    "move_low": r"mov[dq]|movss|movlp[sd]",
    "move_high": r"movhp[sd]|movlhps|punpcklqdq|unpcklpd|pinsrq",
    "interleave": r"punpckldq|unpcklps",
    "vector_logic": r"p(?:and|x?or)|(?:and|x?or)p[sd]",
    "sign_extend": "|".join(["movsxd?", *_SIGN_EXTENDS]),
    "exchange": r"xchg",
    "push": r"push|pushf[dq]",
    "pop": r"pop|popf[dq]|leave",
    "logic": "|".join(_LOGIC),
    "invert": r"not",
    "subtract": r"sub|cmp|neg",
    "add": r"add|inc|dec",
    "with_carry": r"adc|sbb",
    "multiply": r"imul",
    "shift": "|".join(_SHIFTS),
    "bit": r"bt[sr]?",
    "trailing_zeros": r"tzcnt|bsf",
    "set_if": r"set\w{1,2}",
    "move_if": r"cmov\w+",
    "shadow_stack": r"rdssp[dq]",
    **{name: name for name in ("lea", "cpuid", "xgetbv")},
}


def _is_large(constant: int) -> bool:
    """Linux maps nothing below 64 KB."""
    return 1 << 16 <= constant < 1 << 47


@cache
def _method(mnemonic: str) -> str:
    return next((name for name, pattern in _METHODS.items() if re.fullmatch(pattern, mnemonic)), "unknown")


@cache
def _holds(condition: str) -> Expression:
    return ir.holds(_FLAGS, _CONDITIONS[condition]) if condition in _CONDITIONS else low(ir.opaque(_FLAGS), 1)


@cache
def _register(name: str) -> tuple[str, int, int]:
    """Its whole register, and the first of its bits there and how many."""
    width = next((width for pattern, width in _WIDTHS if re.fullmatch(pattern, name)), None)
    vector = {"x": 128, "y": 256, "z": 512}.get(name[0], 64)
    return whole_register(name) + " mmx" * name.startswith("mm"), 8 * (width == 8 and name[1] == "h"), width or vector
