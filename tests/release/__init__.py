"""What each release promised. A folder named after its commit holds what that release did; see docs/development.md."""

from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent for path in FOLDER.glob("*/interface.txt"))
