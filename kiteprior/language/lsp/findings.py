"""The diagnostics that `lint` would give, as the protocol words them."""

from pathlib import Path

from lsprotocol import types

from kiteprior.errors import ConfigError
from kiteprior.language import Analysis, Diagnostic
from kiteprior.language.linting.settings import Settings, settings_for
from kiteprior.language.lsp.places import Places
from kiteprior.language.spec import Location


def findings(plant: Analysis) -> list[Diagnostic]:
    """Those that pyproject.toml selects. If it cannot be read, all of them and one that says why."""
    file, broken = Path(plant.path), []
    try:
        settings = settings_for(file.parent) if file.is_absolute() else Settings()
    except (ConfigError, OSError) as error:
        settings, broken = Settings(), [Diagnostic("", "warning", str(error), Location(plant.path))]
    if settings.excludes(file):
        return []
    codes = {path: settings.codes_in(file) & settings.codes_in(Path(path)) for path in plant.trees}
    return broken + [one for one in plant.diagnostics if one.code in codes[one.location.path]]


def to_protocol(diagnostic: Diagnostic, places: Places) -> types.Diagnostic:
    severity = "Information" if diagnostic.is_advice else diagnostic.severity.capitalize()
    return types.Diagnostic(
        range=places.range(diagnostic.location),
        message=diagnostic.message + (f"\nhint: {diagnostic.hint}" if diagnostic.hint else ""),
        severity=types.DiagnosticSeverity[severity],
        code=diagnostic.code or None,
        source="kiteprior",
        related_information=[
            types.DiagnosticRelatedInformation(places.location(one.location), one.message)
            for one in diagnostic.related
        ],
    )
