"""BATADAL's S from the untouched draft of C-Town, with default settings.

python -m benchmarks.epanet_draft [--seed N]
"""

import argparse

from kiteprior.data.builtin.download import fetch
from kiteprior.data.registry import entry
from kiteprior.drafting.draft import draft_spec
from kiteprior.runs.scorecard import alarms_text
from kiteprior.runs.scoring import evaluate
from kiteprior.runs.training import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    spec = draft_spec(fetch(entry("batadal"))["CTOWN.INP"], "batadal").spec
    print(f"The draft has {len(spec.variables)} variables and {len(spec.constraints)} laws and rules.")
    run = train(spec, "batadal", seed=seed, baselines=False)
    print(*run.monitor.description, sep="\n")
    print(alarms_text(run.spec, evaluate(run, "batadal", part="test").scores["alarms"], "the test file"))


if __name__ == "__main__":
    main()
