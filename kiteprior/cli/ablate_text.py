"""An ablation's result as plain text."""

from typing import Any

from kiteprior.cli.output import format_table


def _difference(comparison: dict[str, Any]) -> str:
    interval = comparison["interval"]
    bounds = f" [{interval[0]:+.3f}, {interval[1]:+.3f}]" if interval else ""
    return f"{comparison['difference']:+.3f}{bounds}"


def _verdict_table(result: dict[str, Any]) -> str:
    rows = [
        [
            prior["name"],
            prior["kind"],
            one["label_fraction"] if len(result["label_fractions"]) > 1 else None,
            one["verdict"],
            f"{one['event']}, {one['stratum']}",
            one["events"],
            _difference(one),
            one["q"],
        ]
        for prior in result["priors"]
        for one in prior["by_label_fraction"]
    ]
    header = ["prior", "kind", "labels", "verdict", "judged on", "events", "full - absent [95%]", "q"]
    shown = [
        index for index, name in enumerate(header) if name != "labels" or len(result["label_fractions"]) > 1
    ]
    return format_table([header[index] for index in shown], ([row[index] for index in shown] for row in rows))


def _stratum_table(result: dict[str, Any], event: str, fraction: float) -> str:
    others = result["arms"][1:]
    rows = []
    for prior in result["priors"]:
        for stratum, events in result["events"][event].items():
            by_arm = {
                each["arm"]: each
                for each in prior["comparisons"]
                if (each["event"], each["stratum"], each["label_fraction"]) == (event, stratum, fraction)
            }
            absent = by_arm["absent"]
            scores = [absent["full_h_auroc"], *(by_arm[arm]["arm_h_auroc"] for arm in others)]
            rows.append([prior["name"], stratum, events, *scores, _difference(absent), absent["q"]])
    return format_table(["prior", "stratum", "events", "full", *others, "full - absent [95%]", "q"], rows)


def render(result: dict[str, Any]) -> str:
    """The verdicts come last, where a terminal leaves them in sight."""
    sections = []
    for fraction in result["label_fractions"]:
        labels = f", trained on {fraction:g} of the labels" if fraction < 1 else ""
        for event in result["events"]:
            title = (
                f"h-AUROC for {event} on the {result['scored_on']} rows{labels} (seeds: {result['seeds']})"
            )
            sections.append(f"{title}\n{_stratum_table(result, event, fraction)}")
    sections.append(
        f"Verdicts (inert: no difference that these seeds and events can show)\n{_verdict_table(result)}"
    )
    if result["notes"]:
        sections.append("\n".join(f"note: {note}" for note in result["notes"]))
    return "\n\n".join(sections)
