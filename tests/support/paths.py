"""Places in the checkout, and the cache that outlives a test run."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "gdbext"
LOAD_PY = PACKAGE / "load.py"
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
CACHE = Path(os.environ.get("GDBEXT_TEST_CACHE") or Path.home() / ".cache" / "gdbext-tests")
