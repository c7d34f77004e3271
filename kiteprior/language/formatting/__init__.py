"""One style for .prior files. It needs only valid syntax, and follows no imports."""

from kiteprior.language.formatting.running import FormatResult, format_paths
from kiteprior.language.formatting.style import format_text

__all__ = ["FormatResult", "format_paths", "format_text"]
