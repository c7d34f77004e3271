"""The report that `check` prints: the tables first, and the findings last, where the eye ends up."""

from collections import Counter, defaultdict

import numpy as np

from kiteprior.checking.results import CheckReport, ConstraintCheck, Finding, Place, Support
from kiteprior.cli.output import format_table
from kiteprior.compiler.fit_summaries import CurveSummary, Pairs
from kiteprior.data.notes import listing
from kiteprior.data.series import Account
from kiteprior.language.writing import counted

_WIDTH, _HEIGHT = 64, 14
_MARKS = "#ox"

_SHOWN_ROWS = 5
_SHOWN_LAYOUTS = 8
_SHOWN_ASSETS = 20


def render(report: CheckReport, *, strict: bool = False) -> str:
    heading = f"{report.plant}: {counted(report.rows, 'row')} in {report.series:,} series"
    errors_last = sorted(report.findings, key=lambda finding: finding.severity == "error")
    sections = [
        _accounts(report.tables),
        "\n".join([f"{heading}, {report.normal_rows:,} normal", *(f"note: {note}" for note in report.notes)]),
        _constraints(report),
        _coefficients(report),
        *(_curve_text(summary) for each in report.constraints for summary in each.curves),
        *(_fleet(each) for each in report.constraints if each.fleet),
        _supports(report.supports),
        *(_finding(finding, report) for finding in errors_last),
        _conclusion(report, strict),
    ]
    return "\n\n".join(section for section in sections if section)


def _accounts(accounts: tuple[Account, ...]) -> str:
    """Tables that differ only in their counts and times are shown once."""
    alike = defaultdict(list)
    for account in accounts:
        alike[tuple(fact for fact in account.facts if not fact[0].isdigit())].append(account)
    lines = []
    for first, *others in list(alike.values())[:_SHOWN_LAYOUTS]:
        lines += [first.table, *(f"  {fact}" for fact in first.facts)]
        lines += [f"  read in the same way: {listing([one.table for one in others], 3)}"] if others else []
    rest = len(alike) - _SHOWN_LAYOUTS
    return "\n".join(lines + [f"and {rest:,} other layouts; --format json lists them"] * (rest > 0))


def _share(count: int, among: int) -> str | None:
    if not among:
        return None
    # Rounding must not turn "nearly all" into "all", nor "a few" into "none".
    return f"{count / among:.0%}" if count in (0, among) else f"{min(max(count / among, 0.001), 0.999):.1%}"


def _amount(value: float | None, unit: str) -> str | None:
    return None if value is None else f"{value:.3g} {unit}".rstrip()


def _constraints(report: CheckReport) -> str:
    def cells(each: ConstraintCheck) -> dict[str, object]:
        return {
            "prior": each.name,
            "verdict": each.verdict,
            "checked": _share(each.checked, each.rows),
            "broken": _share(each.broken, each.checked),
            "in events": _share(each.event_broken, each.event_checked),
            "closure": each.closure,
            "rms": _amount(each.rms, each.unit),
            "tolerance": _amount(each.tolerance, each.unit),
            "worst row": _place(each.worst[0], report) if each.worst else None,
        }

    rows = [cells(each) for each in report.constraints]
    header = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    return format_table(header, ([row[name] for name in header] for row in rows)) if rows else ""


def _coefficients(report: CheckReport) -> str:
    rows = [
        ("" if index else each.name, coefficient.term, f"{coefficient.value:.5g}", coefficient.unit)
        for each in report.constraints
        for index, coefficient in enumerate(each.coefficients)
    ]
    return format_table(["fit", "term", "coefficient", "unit"], rows) if rows else ""


def _fleet(law: ConstraintCheck) -> str:
    header = [f"{law.name}: series", "rows", "against the pooled fit", "share"]
    table = format_table(header, (asset.cells() for asset in law.fleet[:_SHOWN_ASSETS]))
    rest = len(law.fleet[_SHOWN_ASSETS:])
    return f"{table}\nand {rest:,} closer to it; --format json lists them" if rest else table


def _supports(supports: tuple[Support, ...]) -> str:
    rows = [(f"{each.kind} {each.name}", each.verdict, each.evidence) for each in supports]
    return format_table(["prior", "verdict", "evidence"], rows) if rows else ""


def _place(place: Place, report: CheckReport) -> str:
    where = f"{place.series} {place.time}" if report.series > 1 else place.time
    return where if place.value is None else f"{where} ({place.value:.4g})"


def _finding(finding: Finding, report: CheckReport) -> str:
    source = f"{finding.path}:{finding.line}: " if finding.line else ""
    lines = [f"{source}{finding.severity}[{finding.code}]: {finding.message}"]
    if finding.rows:
        shown = ", ".join(_place(place, report) for place in finding.rows[:_SHOWN_ROWS])
        lines.append(f"  at {shown}{', ...' if len(finding.rows) > _SHOWN_ROWS else ''}")
    if finding.hint:
        lines.append(f"  hint: {finding.hint}")
    return "\n".join(lines)


def _conclusion(report: CheckReport, strict: bool) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    outcome = "passed" if report.passed(strict=strict) else "failed"
    return f"check {outcome}: {counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}"


def _curve_text(summary: CurveSummary) -> str:
    low, high = summary.bounds()
    canvas = np.full((_HEIGHT, _WIDTH), " ")

    def draw(pairs: Pairs, mark: str) -> None:
        across, up = np.rint((np.array(pairs) - low) / (high - low) * [_WIDTH - 1, _HEIGHT - 1]).astype(int).T
        canvas[_HEIGHT - 1 - up, across] = mark

    draw(summary.points, ".")
    for line, mark in zip(summary.lines.values(), _MARKS, strict=False):
        draw(line, mark)
    (left, bottom), (right, top) = summary.ends()
    labels = [top, *[""] * (_HEIGHT - 2), bottom]
    margin = max(map(len, labels))
    legend = ", ".join(f"{mark} {name or 'fit'}" for name, mark in zip(summary.lines, _MARKS, strict=False))
    return "\n".join(
        [
            f"{summary.title}: {summary.up} (. data, {legend})",
            *(
                f"{label:>{margin}} |{''.join(row)}".rstrip()
                for label, row in zip(labels, canvas, strict=True)
            ),
            f"{'':>{margin}} +{'-' * _WIDTH}",
            f"{'':>{margin}}  {left}{summary.across:^{_WIDTH - len(left + right)}}{right}",
        ]
    )
