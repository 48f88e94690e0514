"""Assembly text reduced to what LLVM, capstone and GNU binutils all write alike."""

import re

__all__ = ["REGISTER", "form_of", "is_assembly", "list_members", "split_text"]

REGISTER = r"\b(?:[wx](?:\d\d?|zr)|w?sp|za\d*[hv]?|zt0|(?:pn|[vzpbhsdq])\d\d?)\b"
CONDITION = "eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al|nv"
KEYWORD = (
    rf"{CONDITION}|[lm]sl|[la]sr|ror|[su]xt[bhwx]|mul[34]?|vl\d*|v[gl]x[24]|pow2|all|p(?:ld|li|st)\w*(?:keep|strm)"
    r"|(?:[ion]sh)(?:ld|st|nxs)?|sy(?:nxs)?|ld|st|[cd]sync|j?c|j|sm|keep|strm"
)
NUMBER = r"#?[-+]?(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
OPERANDS = re.compile(
    rf"(?:{REGISTER}(?:\.\d*[bhsdq]|/[mz])?|(?:{KEYWORD})\b|{NUMBER}\b|[-\s,:!\[\]{{}}])*",
)
PART = re.compile(rf"\{{[^}}]*\}}|{REGISTER}(?:\.\d*[bhsdq]|/[mz])?|vgx\d|\[|!|(?<=\]), #")
LISTED = re.compile(r"\b([vzp])(\d+)((?:\.\d*[bhsdq])?)")
LONGEST_TEXT = 160


def split_text(text: str) -> tuple[str, str]:
    """The mnemonic and the operands, in lower case and without symbols or comments."""
    text = re.sub(r"(?<=[\s,])(?=[0-9a-f]+ <)", "0x", text.lower())
    mnemonic, _, operands = " ".join(re.split(r"<|//|;", text)[0].split()).partition(" ")
    return mnemonic, re.sub(r", ?", ", ", operands)


def is_assembly(operands: str) -> bool:
    # `match` succeeds at its first try, where `fullmatch` would backtrack without bound.
    found = OPERANDS.match(operands)
    return found is not None and found.end() == len(operands) <= LONGEST_TEXT


def list_members(braced: str) -> list[tuple[str, int, str]]:
    """Each register of `{v30.4s - v1.4s}` or `{z0.b, z8.b}`: its file, number and arrangement."""
    members = [(file, int(number), view) for file, number, view in LISTED.findall(braced)]
    if "-" not in braced or len(members) != 2:
        return members
    (file, first, view), (_, last, _) = members
    return [(file, (first + step) % 32, view) for step in range((last - first) % 32 + 1)]


def form_of(mnemonic: str, operands: str) -> tuple[str, str]:
    """What settles the extension: the mnemonic, and the kinds of register without their numbers or any constants."""
    if mnemonic.startswith(("b.", "bc.")):
        mnemonic = re.sub(rf"\.(?:{CONDITION})$", ".cond", mnemonic)
    return mnemonic, ",".join([_shape(part) for part in PART.findall(operands)]) or "-"


def _shape(part: str) -> str:
    if part[0] == "{":
        members = list_members(part)
        if not members:
            return "{zt}" if "zt0" in part else "{za}"
        file, first, view = members[0]
        strided = len(members) > 1 and members[1][1] != (first + 1) % 32
        return f"{{{len(members)}{file}{view}{'~' if strided else ''}}}"
    if part in SPELLINGS:
        return SPELLINGS[part]
    name, dot, view = part.partition("/" if "/" in part else ".")
    return name.translate(NO_DIGITS) + dot + view


NO_DIGITS = str.maketrans("", "", "0123456789")
SPELLINGS = {"sp": "x", "xzr": "x", "wsp": "w", "wzr": "w", ", #": "+", "vgx2": "vgx2", "vgx4": "vgx4"}
