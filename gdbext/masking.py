"""Hides the tokens and passwords in a command line, as reports get pasted in public."""

import os
import re
from collections.abc import Sequence

__all__ = ["masked", "masked_words"]

_MASK = "***"
# The end of the name of an option or a variable.
_SECRET = (
    r"(?i:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|private|[_.-])key"
    r"|(?<![a-z])(?:pass|pw|auth)|_pwd)"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s&;,"')]+)"""
# What precedes the secret is the first group.
_PATTERNS = (
    r"(://[^/\s:@]*:)[^/\s]+(?=@)",
    r"(://)[\w.~%-]{20,}(?=@)",
    r"((?i:authorization|x-api-key|cookie): *(?:(?i:bearer|basic|token) +)?|\bBearer +)[^\s\"']+",
    rf"""({_SECRET}["']? *(?:=(?!=)|:(?!:)) *|[?&]sig(?:nature)?=){_VALUE}""",
    rf"((?<!\S)--?[\w.-]*{_SECRET} +)(?!-){_VALUE}",
    r"()(?<![\w-])(?:(?:gh[opsur]_|github_pat_|hf_|glpat-|sk-|[sr]k_live_|xox[abprs]-|pypi-|npm_|AIza)[\w-]{16,}"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]+\.[\w-]+\.[\w-]+)",
)
# A part of each of those. Compiling them takes longer than reading a core's notes, and most texts have none.
_SUSPECT = re.compile(r"token|secret|pass|cred|key|pw|auth|cookie|bearer|sig|://|[\w-]{19}|eyj")
# By program, its options for a password whose names do not say so.
_SHORT_OPTIONS = {"mysql": "-p", "mysqldump": "-p", "mariadb": "-p", "sshpass": "-p", "redis-cli": "-a", "curl": "-u"}


def masked(text: str) -> str:
    for pattern in _PATTERNS if _SUSPECT.search(text.lower()) else ():
        text = re.sub(pattern, rf"\1{_MASK}", text)
    return text


def masked_words(words: Sequence[str]) -> list[str]:
    short = _SHORT_OPTIONS.get(os.path.basename(words[0])) if words else None
    if not short and not _SUSPECT.search(" ".join(words).lower()):
        return list(words)
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        if not word.startswith("-") and (before == short or re.fullmatch(rf"--?[\w.-]*{_SECRET}", before)):
            shown.append(_MASK)
        elif assigned := re.match(rf"[\w.-]*{_SECRET}=(?=.)" + (f"|{short}(?=.)" if short else ""), word):
            shown.append(assigned[0] + _MASK)
        else:
            shown.append(masked(word))
    return shown
