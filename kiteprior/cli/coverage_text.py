"""What `coverage` prints."""

from kiteprior.cli.output import format_table
from kiteprior.language.writing import counted
from kiteprior.runs.coverage.results import INJECTION_HEADER, Coverage


def render(result: Coverage) -> str:
    watches = [
        [each.name, each.kind, ", ".join(each.laws) or "none" + (f": {each.remark}" if each.remark else "")]
        for each in result.watches
    ]
    blocks = [format_table(["name", "is a", "laws that watch it"], watches)]
    if result.lookalikes:
        groups = [[", ".join(each.names), ", ".join(each.laws), each.remedy] for each in result.lookalikes]
        blocks.append(format_table(["look alike", "all break only", "what would tell them apart"], groups))
    if result.injections:
        title = f"Each fault lasts {result.fault_rows} rows. The smallest shows in half of the trials."
        blocks.append(
            f"{title}\n{format_table(INJECTION_HEADER, (each.cells() for each in result.injections))}"
        )
    verdict = f"Unwatched: {', '.join(result.unwatched)}." if result.unwatched else "Every sensor is watched."
    if any(not each.laws for each in result.watches):
        verdict += " `kiteprior suggest` can find laws for them."
    alike = counted(len(result.lookalikes), "group") if result.lookalikes else "No groups"
    return "\n\n".join([*blocks, f"{verdict}\n{alike} of look-alikes."])
