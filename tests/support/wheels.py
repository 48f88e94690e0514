"""Virtual environments with third-party wheels, for `wide` tests that crash real libraries."""

import sys

from tests.support import cache, process


def python(name, *requirements):
    """The interpreter of the environment `name`, created on first use: `python("torch", "torch==2.13.0")`."""
    wanted = "\n".join([sys.version, *requirements])

    def is_current(prefix):
        record = prefix / "contents.txt"
        return record.exists() and record.read_text() == wanted and (prefix / "bin" / "python").exists()

    def create(prefix):
        process.run(sys.executable, "-m", "venv", "--without-pip", prefix).check()
        pip = [sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"]
        options = {"env": cache.REAL_HOME, "timeout": cache.INSTALL_TIMEOUT}
        process.run(*pip, "install", "--quiet", "--no-compile", *requirements, **options).check()
        (prefix / "contents.txt").write_text(wanted)

    return cache.folder(f"wheels-{name}", is_current=is_current, fill=create) / "bin" / "python"
