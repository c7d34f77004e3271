"""The .prior language: text to a checked spec. It imports no numerical library."""

from kiteprior.language.analysis import Analysis, analyse, lint_text, load_spec, parse_spec, spec_from_sources
from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.rendering import SpecError

__all__ = [
    "Analysis",
    "Diagnostic",
    "SpecError",
    "analyse",
    "lint_text",
    "load_spec",
    "parse_spec",
    "spec_from_sources",
]
