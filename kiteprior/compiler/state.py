"""Everything that the compiler learns from data, as plain numbers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from kiteprior.data.series import Note
from kiteprior.errors import FolderError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scaler:
    """scaled = (value - centre) / spread, in the variable's declared unit."""

    centre: float
    spread: float


@dataclass(frozen=True)
class EquationFit:
    coefficients: tuple[float, ...] | None  # SI, one for each regressor; None if too few rows could be used.
    rows: int  # The normal rows on which it could be checked.
    spread: float  # The residual's standard deviation on those rows, in its own unit.
    divisor: float  # max(spread, within), or 1 where that is zero.


@dataclass(frozen=True)
class FittedState:
    """Each mapping is keyed by the name of a variable, an equation or a margin."""

    scalers: Mapping[str, Scaler]
    equations: Mapping[str, EquationFit]
    margin_spreads: Mapping[str, float]  # SI.
    fit_rows: int
    normal_rows: int
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        document = {"format_version": FORMAT_VERSION, **asdict(self)}
        document["notes"] = list(document["notes"])
        for fit in document["equations"].values():
            if fit["coefficients"] is not None:
                fit["coefficients"] = list(fit["coefficients"])
        return document

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "FittedState":
        try:
            if document["format_version"] > FORMAT_VERSION:
                raise FolderError("the fitted state comes from a newer kiteprior", "upgrade kiteprior")
            return cls(
                scalers={
                    name: Scaler(float(scaler["centre"]), float(scaler["spread"]))
                    for name, scaler in document["scalers"].items()
                },
                equations={name: _equation_fit(fit) for name, fit in document["equations"].items()},
                margin_spreads={name: float(value) for name, value in document["margin_spreads"].items()},
                fit_rows=int(document["fit_rows"]),
                normal_rows=int(document["normal_rows"]),
                notes=tuple(Note(**note) for note in document["notes"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FolderError(
                f"the fitted state is damaged ({type(error).__name__}: {error})",
                "restore the folder from a copy, or make it again",
            ) from error


def _equation_fit(document: Mapping[str, Any]) -> EquationFit:
    coefficients = document["coefficients"]
    return EquationFit(
        None if coefficients is None else tuple(map(float, coefficients)),
        int(document["rows"]),
        float(document["spread"]),
        float(document["divisor"]),
    )
