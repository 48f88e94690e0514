"""Write gdbext/isa/aarch64/forms.tsv and newer.tsv from LLVM's disassembler and assembler.

Usage: python tools/aarch64_forms.py PREFIX, where PREFIX has bin/llvm-mc and lib/libLLVM-22.so (conda-forge's
llvm-tools). It also needs aarch64-linux-gnu-objdump, for GNU's spelling of each form.
"""

import ctypes
import random
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import capstone

from gdbext.isa.aarch64.needs import by_name
from gdbext.isa.aarch64.syntax import form_of, is_assembly, split_text

Form = tuple[str, str]
Needs = tuple[str, str]  # Linux's flags, and "yes" if streaming mode would do as well

PACKAGE = Path(__file__).resolve().parent.parent / "gdbext/isa/aarch64"
HEADER = "# Written by tools/aarch64_forms.py from LLVM 22. Do not edit.\n"
WORDS_KEPT = 200
RETURN_OPERANDS = (0, 31, 0x3C0, 0x3E0, 0x3FF)
REGISTER_FIELDS = (0, 5, 10, 16)
LINUX_NAMES = {
    "lse": "atomics",
    "crc": "crc32",
    "rdm": "asimdrdm",
    "dotprod": "asimddp",
    "fp16fml": "asimdfhm",
    "complxnum": "fcma",
    "jsconv": "jscvt",
    "rcpc": "lrcpc",
    "rcpc-immo": "ilrcpc",
    "rcpc3": "lrcpc3",
    "altnzcv": "flagm2",
    "frint3264": "frint",
    "fptoint": "frint",
    "pauth": "paca",
    "pauth-lr": "pauth_lr",
    "fp8": "f8cvt",
    "fp8dot2": "f8dp2",
    "fp8dot4": "f8dp4",
    "fp8fma": "f8fma",
    "f8f16mm": "f8mm4",
    "f8f32mm": "f8mm8",
    "f32mm": "svef32mm",
    "f64mm": "svef64mm",
    "sve-f16f32mm": "svef16mm",
    "mops-go": "mops_go",
    "sme-mop4": "smesmop4",
    "sme-tmop": "smestmop",
}
# LLVM's feature and how the mnemonic starts, where Linux divides a feature in two.
DIVIDED = {
    ("aes", "pmull"): "pmull",
    ("sve-aes", "pmull"): "svepmull",
    ("sha2", "sha1"): "sha1",
    ("sha3", "sha512"): "sha512",
    ("sm4", "sm3"): "sm3",
    ("pauth", "pacga"): "pacg",
}
TERM = r"(?:\([^)]*\)|[\w.-]+)"
chance = random.Random(0)
cs = capstone.Cs(capstone.CS_ARCH_AARCH64, 0)


class Llvm:
    def __init__(self, prefix: Path) -> None:
        self.assembler = prefix / "bin/llvm-mc"
        library = ctypes.CDLL(str(prefix / "lib/libLLVM-22.so"))
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            library[f"LLVMInitializeAArch64{part}"]()
        create = library.LLVMCreateDisasmCPUFeatures
        create.restype = ctypes.c_void_p
        self.context = create(b"aarch64", b"", b"+all", None, 0, None, None)
        self.run = library.LLVMDisasmInstruction
        size, pointer = ctypes.c_uint64, ctypes.c_char_p
        self.run.argtypes = [ctypes.c_void_p, pointer, size, size, pointer, size]
        self.buffer = ctypes.create_string_buffer(256)

    def text(self, word: int) -> str:
        known = self.run(self.context, word.to_bytes(4, "little"), 4, 0, self.buffer, len(self.buffer))
        return self.buffer.value.decode() if known else ""

    def form(self, word: int) -> Form | None:
        mnemonic, _, operands = self.text(word)[1:].partition("\t")
        return form_of(mnemonic, operands) if mnemonic else None

    def requirements(self, words: list[int]) -> Iterator[str]:
        """What the assembler misses for each word, when it is given only the baseline."""
        source = "".join(self.text(word) + "\n" for word in words)
        command = [str(self.assembler), "-triple=aarch64"]
        errors = subprocess.run(command, input=source, capture_output=True, text=True, check=False).stderr
        by_line = dict(re.findall(r"<stdin>:(\d+):\d+: error: (.*)", errors))
        return (by_line.get(str(line), "") for line in range(1, len(words) + 1))


def neighbours(word: int) -> Iterator[int]:
    """Nearby encodings, and the special registers that make aliases."""
    yield from (word ^ 1 << bit for bit in range(32))
    yield from (word ^ 1 << chance.randrange(10, 32) ^ 1 << chance.randrange(10, 25) for _ in range(40))
    for field in REGISTER_FIELDS:
        rest = word & ~(31 << field)
        yield from (rest | value << field for value in (0, 30, 31, word & 31, word >> 5 & 31))
    for _ in range(60):
        special = word
        for field in chance.sample(REGISTER_FIELDS, chance.randint(2, 3)):
            special = special & ~(31 << field) | chance.choice((0, 8, 16, 31, 31)) << field
        yield special


def explore(llvm: Llvm) -> dict[Form, list[int]]:
    """Some words of every form: each value of the high 22 bits, then the neighbours of whatever is new."""
    pending = [high << 10 | chance.getrandbits(10) for high in range(1 << 22)]
    pending += [high << 10 | chance.choice((0, 0x40, 0x3FF)) for high in range(0xC0 << 14, 0xC2 << 14)]
    pending += [top << 24 | middle << 10 for top in (0x04, 0x05, 0x25, 0x45, 0x64, 0x65) for middle in range(1 << 14)]
    pending += [0xF83F8000 | operation << 12 for operation in range(8)]
    pending += [0xD500001F | operation << 5 for operation in range(1 << 15)]
    pending += [0xD61F0000 | a << 21 | b << 10 | c for a in range(16) for b in range(4) for c in RETURN_OPERANDS]
    pending += [0xDAC00000 | operation << 10 | low for operation in range(128) for low in (0, 0x3FE, 0x1E)]
    chance.shuffle(pending)
    forms: dict[Form, list[int]] = defaultdict(list)
    while pending:
        word = pending.pop()
        if form := llvm.form(word):
            if form not in forms:
                pending += neighbours(word)
            if len(forms[form]) < WORDS_KEPT:
                forms[form].append(word)
    return forms


def capstone_text(word: int) -> str:
    return "".join(f"{m} {o}" for _, _, m, o in cs.disasm_lite(word.to_bytes(4, "little"), 0))


def gnu_texts(words: list[int]) -> list[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(word.to_bytes(4, "little") for word in words))
        file.flush()
        command = ["aarch64-linux-gnu-objdump", "-Dz", "-bbinary", "-maarch64", "--no-show-raw-insn", file.name]
        return re.findall(r"^ *[0-9a-f]+:\t(.*)", subprocess.check_output(command, text=True), re.MULTILINE)


def linux_needs(requirement: str, mnemonic: str, word: int) -> Needs:
    features, streaming = [], ""
    for choice in re.findall(rf"{TERM}(?: or {TERM})*", requirement.removeprefix("instruction requires:")):
        options = choice.split(" or ")
        plain = [option for option in options if not option.strip("(").startswith(("sme", "ssve"))]
        if plain and plain != options and plain != ["neon"]:
            streaming = "yes"
        features += (plain or options)[0].strip("()").split(" and ")
    scalable = any(feature.startswith("sve") for feature in features)
    return " ".join(sorted({linux_name(feature, mnemonic, word, scalable) for feature in features})), streaming


def linux_name(feature: str, mnemonic: str, word: int, scalable: bool) -> str:
    if feature == "fullfp16":
        return "fphp" if word & 0x50000000 == 0x10000000 else "asimdhp"
    if scalable and feature in ("bf16", "i8mm"):
        return "sve" + feature
    divided = (name for (whole, start), name in DIVIDED.items() if feature == whole and mnemonic.startswith(start))
    return next(divided, LINUX_NAMES.get(feature, feature.replace("-", "")))


def clashes(llvm: Llvm, trial: int, word: int) -> bool:
    """Whether LLVM refuses `trial` only because a load or store of a pair names one register twice."""
    pair = word & 0x3A000000 == trial & 0x3A000000 == 0x28000000
    return pair and not llvm.text(trial) and len({trial >> field & 31 for field in (0, 5, 10)}) < 3


def masks(llvm: Llvm, words: list[int], needs: dict[Form, Needs]) -> list[tuple[Needs, int, int]]:
    """Around each word, free every bit that random trials show to have no bearing on the extension."""
    found: list[tuple[Needs, int, int]] = []
    for word in words:
        wanted = needs.get(llvm.form(word) or ("", ""))
        if not wanted or not wanted[0] or any(word & m == v for _, m, v in reversed(found)):
            continue
        free = 0
        for bit in (1 << n for n in range(32)):
            trials = (word ^ bit ^ chance.getrandbits(32) & free for _ in range(3 if bit < 1 << 10 else 16))
            if all(needs.get(llvm.form(trial) or ("", "")) == wanted or clashes(llvm, trial, word) for trial in trials):
                free |= bit
        found.append((wanted, ~free & 0xFFFFFFFF, word & ~free))
    return sorted(found)


def judge(llvm: Llvm, forms: dict[Form, list[int]]) -> dict[Form, Needs]:
    """The needs of each form that system.tsv does not cover."""
    texts = {words[0]: split_text(llvm.text(words[0])) for words in forms.values()}
    words = [word for word, text in texts.items() if is_assembly(text[1]) and not by_name(*text)]
    needs = {}
    for word, requirement in zip(words, llvm.requirements(words), strict=True):
        form = form_of(*texts[word])
        if requirement.startswith("instruction requires:"):
            needs[form] = linux_needs(requirement, form[0], word)
        elif not requirement or requirement.startswith("unpredictable"):  # a missing feature is reported first
            needs[form] = ("", "")
        else:
            print(f"left out: {llvm.text(word)}: {requirement}", file=sys.stderr)
    return needs


def main() -> None:
    llvm = Llvm(Path(sys.argv[1]))
    forms = explore(llvm)
    needs = judge(llvm, forms)
    samples = {word: need for form, need in needs.items() for word in forms[form]}
    spellings: dict[Form, Needs] = {}
    newer = []
    for (word, need), gnu in zip(samples.items(), gnu_texts(list(samples)), strict=True):
        ours = capstone_text(word)
        if not ours:
            newer.append(word)
        for text in (split_text(text) for text in (ours, gnu) if text and not text.startswith(".")):
            if not by_name(*text):
                spellings.setdefault(form_of(*text), need)
    rows = defaultdict(list)
    for (mnemonic, shape), need in sorted((spellings | needs).items()):
        rows[(mnemonic, *need)].append(shape)
    lines = ["\t".join([*key, " ".join(shapes)]) + "\n" for key, shapes in rows.items()]
    (PACKAGE / "forms.tsv").write_text(HEADER + "mnemonic\tneeds\tstreaming\tshapes\n" + "".join(lines))
    lines = [f"{mask:08x}\t{value:08x}\t{need[0]}\n" for need, mask, value in masks(llvm, newer, needs)]
    (PACKAGE / "newer.tsv").write_text(HEADER + "mask\tvalue\tneeds\n" + "".join(lines))


if __name__ == "__main__":
    main()
