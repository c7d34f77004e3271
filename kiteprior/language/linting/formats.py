"""Diagnostics for programs to read: JSON, GitHub's workflow commands and SARIF 2.1.0."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.files import file_of
from kiteprior.language.rules.catalogue import RULES
from kiteprior.language.rules.reference import explain
from kiteprior.language.spec import Location
from kiteprior.version import __version__

SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SARIF_LEVELS = {"E": "error", "W": "warning", "A": "note"}
_GITHUB_LEVELS = {"E": "error", "W": "warning", "A": "notice"}


def as_json(diagnostics: Sequence[Diagnostic]) -> list[dict[str, Any]]:
    return [
        {
            "code": one.code,
            "severity": one.severity,
            "message": one.message,
            **vars(one.location),
            "hint": one.hint,
            "related": [{"message": other.message, **vars(other.location)} for other in one.related],
            "fixable": one.fix is not None,
        }
        for one in diagnostics
    ]


def _from_checkout(path: str) -> Path:
    """CI matches findings to files by their path from the working folder."""
    file = file_of(path).resolve()
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def as_github(diagnostic: Diagnostic) -> str:
    place = diagnostic.location
    properties = {
        "file": _from_checkout(place.path).as_posix(),
        "line": place.line,
        "endLine": place.end_line,
    }
    if place.line == place.end_line:  # GitHub takes columns only within one line.
        properties |= {"col": place.column, "endColumn": place.end_column}
    properties["title"] = f"{diagnostic.code} {RULES[diagnostic.code].name}"
    listed = ",".join(
        f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    notes = [f"{one.location.path}:{one.location.line}: {one.message}" for one in diagnostic.related]
    body = "\n".join([diagnostic.message, *notes, f"hint: {diagnostic.hint}"])
    return f"::{_GITHUB_LEVELS[diagnostic.code[0]]} {listed}::{_escape(body)}"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def as_sarif(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    rules = [
        {
            "id": code,
            "name": rule.__name__,
            "shortDescription": _message(rule.explanation().summary),
            "fullDescription": _message(" ".join(rule.explanation().reason.split())),
            "help": _message(explain(rule)),
            "defaultConfiguration": {"level": _SARIF_LEVELS[code[0]]},
        }
        for code, rule in RULES.items()
    ]
    run = {
        "tool": {"driver": {"name": "kiteprior", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(one) for one in diagnostics],
    }
    return {"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _message(text: str) -> dict[str, str]:
    # SARIF reads {0} as a placeholder and [text](target) as a link.
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _result(diagnostic: Diagnostic) -> dict[str, Any]:
    result = {
        "ruleId": diagnostic.code,
        "ruleIndex": list(RULES).index(diagnostic.code),
        "level": _SARIF_LEVELS[diagnostic.code[0]],
        "message": _message(f"{diagnostic.message}\nhint: {diagnostic.hint}"),
        "locations": [_physical(diagnostic.location)],
        "relatedLocations": [
            {"id": index, "message": _message(one.message), **_physical(one.location)}
            for index, one in enumerate(diagnostic.related)
        ],
    }
    if fix := diagnostic.fix:
        replacement = {"deletedRegion": _region(fix.location), "insertedContent": {"text": fix.replacement}}
        change = {"artifactLocation": _artifact(fix.location), "replacements": [replacement]}
        result["fixes"] = [{"description": _message(diagnostic.hint), "artifactChanges": [change]}]
    return result


def _physical(place: Location) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _artifact(place), "region": _region(place)}}


def _artifact(place: Location) -> dict[str, str]:
    file = _from_checkout(place.path)
    return {"uri": file.as_uri() if file.is_absolute() else quote(file.as_posix(), errors="surrogateescape")}


def _region(place: Location) -> dict[str, int]:
    return {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
