"""What `train --folds` prints."""

from typing import Any

from kiteprior.cli.output import format_table
from kiteprior.evaluation.folds.account import COLUMNS, cells, heading, standing


def folds_text(folds: dict[str, Any]) -> str:
    blocks = [
        f"{format_table([event, *COLUMNS], cells(contenders))}\n{standing(contenders)}"
        for event, contenders in folds["by_event"].items()
    ]
    return heading(folds) + "\n" + "\n\n".join(blocks)
