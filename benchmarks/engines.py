"""Forecasting the failure of C-MAPSS engines that fly in six modes."""

from typing import Any

from benchmarks.arms import kite_scores
from benchmarks.monitors import spec_in
from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import spec_path
from kiteprior.evaluation.baselines import score_baselines
from kiteprior.language import parse_spec
from kiteprior.language.spec import Spec
from kiteprior.learning.problem import prepare

NO_MODES = "no_modes"


def _spec(language: str) -> Spec:
    if language != NO_MODES:
        return spec_in(language, "cmapss_fleet")
    return parse_spec(spec_path("cmapss_fleet").read_text(encoding="utf-8").replace(" per flight", ""))


def score(language: str, fleet: str, seed: int) -> dict[str, Any]:
    spec = _spec(language)
    problem = prepare(spec, load_dataset(spec, f"cmapss_fleet:{fleet}"))
    trees = score_baselines(problem, problem.split.test, seed, ["trees_with_priors"])
    return {"kite": kite_scores(problem, seed), **trees}
