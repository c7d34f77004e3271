"""Everything that the compiler learns from data, as plain numbers."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from kiteprior.compiler.splines import Spline
from kiteprior.compiler.spreads import Points
from kiteprior.data.series import Note
from kiteprior.errors import FolderError
from kiteprior.serialising import from_plain

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scaler:
    """scaled = (value - centre) / spread, in the variable's declared unit."""

    centre: float
    spread: float


@dataclass(frozen=True)
class GroupFit:
    series: str | None  # None where all are pooled, as for `mode`.
    mode: str | None
    coefficients: tuple[float, ...]  # SI: one for each regressor, then the weights of each curve.
    rows: int
    spread: float  # In the residual's unit.
    factors: Points  # What multiplies it at each of the points.


@dataclass(frozen=True)
class Groups:
    """The fits of an equation that has curves, a relative tolerance, or a `per`."""

    splines: tuple[Spline, ...]
    points: Points  # SI, along each input of a curve and then the tolerance.
    fits: tuple[GroupFit, ...]

    @cached_property
    def assets(self) -> frozenset[str]:
        return frozenset(fit.series for fit in self.fits if fit.series is not None)

    def nearest(self, series: str | None, mode: str | None) -> GroupFit:
        """A group that training did not see takes the fit that it would have leaned on."""
        return self._by_key.get((series, mode)) or self._by_key.get((None, mode)) or self._by_key[None, None]

    def parted(self, fit: GroupFit) -> tuple[tuple[float, ...], list[tuple[float, ...]]]:
        """The coefficients of the regressors, and the weights of each curve."""
        rest = fit.coefficients
        weights: list[tuple[float, ...]] = []
        for spline in reversed(self.splines):
            weights.insert(0, rest[-spline.size :])
            rest = rest[: -spline.size]
        return rest, weights

    @cached_property
    def _by_key(self) -> dict[tuple[str | None, str | None], GroupFit]:
        return {(fit.series, fit.mode): fit for fit in self.fits}


@dataclass(frozen=True)
class EquationFit:
    coefficients: tuple[float, ...] | None  # SI, one for each regressor; None if too few rows could be used.
    rows: int  # The normal rows on which it could be checked.
    spread: float  # The residual's standard deviation on those rows, in its own unit.
    divisor: float  # max(spread, within), or 1 where that is zero.
    # With these, the coefficients and the spread above are the pooled fit's, and the divisor a typical row's.
    groups: Groups | None = None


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
        document = json.loads(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}))
        for fit in document["equations"].values():
            if fit["groups"] is None:  # A saved `watch` knows its run by this document.
                del fit["groups"]
        return document

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "FittedState":
        try:
            if document["format_version"] > FORMAT_VERSION:
                raise FolderError("the fitted state comes from a newer kiteprior", "upgrade kiteprior")
            return from_plain(cls, document)
        except (KeyError, TypeError, ValueError) as error:
            raise FolderError(
                f"the fitted state is damaged ({type(error).__name__}: {error})",
                "restore the folder from a copy, or make it again",
            ) from error
