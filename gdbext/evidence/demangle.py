"""C++ and Rust names through `c++filt`, where there is one."""

from functools import cache

__all__ = ["demangle"]

_TIMEOUT_SECONDS = 5


@cache
def demangle(name: str) -> str:
    import subprocess

    try:
        done = subprocess.run(
            ["c++filt"], input=name, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except (OSError, UnicodeError, subprocess.TimeoutExpired):
        return name
    return done.stdout.strip() if done.returncode == 0 and done.stdout.strip() else name
