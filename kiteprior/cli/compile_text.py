"""The summary that `compile` prints."""

from typing import Any

from kiteprior.cli.output import format_table
from kiteprior.compiler.folder import Compiled
from kiteprior.compiler.wording import duration
from kiteprior.data.series import Note
from kiteprior.language.writing import counted


def summary(compiled: Compiled) -> str:
    manifest = compiled.manifest
    sections = [_heading(manifest), _residuals(compiled), _tensors(manifest)]
    return "\n\n".join(section for section in sections if section)


def notes(compiled: Compiled) -> list[Note]:
    data = compiled.manifest.get("data")
    return [Note(**note) for note in (*data["notes"], *data["state"]["notes"])] if data else []


def _heading(manifest: dict[str, Any]) -> str:
    step = duration(manifest["step"], cycles=manifest["time_unit"] == "cycle")
    periods = {channel["name"] for channel in manifest["clock"]}
    counts = [
        counted(len(manifest["variables"]), "variable"),
        counted(len(manifest["residuals"]), "residual"),
        counted(len(manifest["margins"]), "margin"),
        counted(len(manifest["edges"]), "causal edge"),
        counted(len(periods), "period"),
        counted(len(manifest["calendars"]), "calendar"),
    ]
    lines = [
        f"{manifest['plant']}: {manifest['description']}" if manifest["description"] else manifest["plant"],
        f"step {step}, context {counted(manifest['context'], 'step')}, "
        f"horizon {counted(manifest['horizon'], 'step')}",
        ", ".join(count for count in counts if not count.startswith("0 ")),
        "events: " + (", ".join(event["name"] for event in manifest["events"]) or "none"),
    ]
    if data := manifest.get("data"):
        rows = counted(sum(series["rows"] for series in data["series"]), "row")
        lines.append(
            f"data: {rows} in {len(data['series']):,} series; fitted on {data['state']['fit_rows']:,}, "
            f"of which {data['state']['normal_rows']:,} normal"
        )
    return "\n".join(lines)


def _residuals(compiled: Compiled) -> str:
    data = compiled.manifest.get("data")
    header = ["residual", "kind", "unit", "unknowns", *(["divisor"] if data else []), "reads"]
    rows = []
    for residual in compiled.manifest["residuals"]:
        fit = data and data["state"]["equations"].get(residual["name"])
        divisor = [f"{fit['divisor']:.3g}" if fit else None] if data else []
        unknowns = len(residual.get("unknowns", ())) or None
        reads = residual["reads"]
        shown = ", ".join(reads if len(reads) <= 5 else [*reads[:4], f"{len(reads) - 4} more"])
        rows.append(
            [residual["name"], residual["kind"], residual.get("unit") or None, unknowns, *divisor, shown]
        )
    return format_table(header, rows) if rows else ""


def _tensors(manifest: dict[str, Any]) -> str:
    rows = [(name, " x ".join(map(str, each["shape"]))) for name, each in manifest["tensors"].items()]
    return format_table(["tensor", "shape"], rows)
