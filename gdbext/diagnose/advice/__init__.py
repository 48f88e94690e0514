"""What to do about an extension that is missing, switched off or in doubt, the best step first."""

from gdbext.diagnose.advice.libraries import override, switches
from gdbext.diagnose.advice.order import avoiding, for_disabled, for_missing, for_unknown

__all__ = ["avoiding", "for_disabled", "for_missing", "for_unknown", "override", "switches"]
