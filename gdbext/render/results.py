"""The document for a result of any kind."""

from gdbext.diagnose.report import Decoded, Report
from gdbext.render.document import Document
from gdbext.render.json import Result
from gdbext.render.report import decoded_document, report_document
from gdbext.render.usage import usage_document
from gdbext.usage.function import VectorUsage

__all__ = ["document_of"]


def document_of(result: Result) -> Document:
    if isinstance(result, Report):
        return report_document(result)
    if isinstance(result, Decoded):
        return decoded_document(result)
    if isinstance(result, VectorUsage):
        return usage_document(result)
    from gdbext.render.scan import scan_document

    return scan_document(result)
