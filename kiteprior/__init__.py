"""Write down a plant's physics, lint it, and train an event forecaster that uses it.

Each name is imported on first use, so that linting a spec never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kiteprior.version import __version__ as __version__

if TYPE_CHECKING:
    from kiteprior.ablation.study import ablate as ablate
    from kiteprior.checking.agreement import check as check
    from kiteprior.compiler.compiling import compile_spec as compile_spec
    from kiteprior.compiler.folder import load_compiled as load_compiled
    from kiteprior.data.loading import load_dataset as load_dataset
    from kiteprior.deployment.exporting import export as export
    from kiteprior.deployment.serving import ExportedModel as ExportedModel
    from kiteprior.drafting.draft import draft_spec as draft_spec
    from kiteprior.drafting.suggesting.suggestion import suggest as suggest
    from kiteprior.errors import KitepriorError as KitepriorError
    from kiteprior.language import lint_text as lint_text
    from kiteprior.language import load_spec as load_spec
    from kiteprior.language import parse_spec as parse_spec
    from kiteprior.language.formatting import format_text as format_text
    from kiteprior.language.linting.running import lint_paths as lint_paths
    from kiteprior.reporting.page import report as report
    from kiteprior.runs.coverage.survey import coverage as coverage
    from kiteprior.runs.folder import load_run as load_run
    from kiteprior.runs.prediction import predict as predict
    from kiteprior.runs.refitting.baseline import refit as refit
    from kiteprior.runs.run import Run as Run
    from kiteprior.runs.scoring import evaluate as evaluate
    from kiteprior.runs.training import train as train
    from kiteprior.runs.transfer import pretrain as pretrain
    from kiteprior.simulation.demo import demo as demo
    from kiteprior.streaming.watcher import watch as watch

_HOMES = {
    "ablate": "ablation.study",
    "check": "checking.agreement",
    "compile_spec": "compiler.compiling",
    "load_compiled": "compiler.folder",
    "coverage": "runs.coverage.survey",
    "load_dataset": "data.loading",
    "demo": "simulation.demo",
    "export": "deployment.exporting",
    "ExportedModel": "deployment.serving",
    "draft_spec": "drafting.draft",
    "KitepriorError": "errors",
    "lint_text": "language",
    "load_spec": "language",
    "parse_spec": "language",
    "format_text": "language.formatting",
    "lint_paths": "language.linting.running",
    "report": "reporting.page",
    "load_run": "runs.folder",
    "predict": "runs.prediction",
    "refit": "runs.refitting.baseline",
    "Run": "runs.run",
    "evaluate": "runs.scoring",
    "train": "runs.training",
    "pretrain": "runs.transfer",
    "Journal": "service.journal",
    "Service": "service.service",
    "watch": "streaming.watcher",
    "suggest": "drafting.suggesting.suggestion",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kiteprior' has no attribute {name!r}")
    return getattr(import_module(f"kiteprior.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_HOMES]
