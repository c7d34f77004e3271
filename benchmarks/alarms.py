"""Alarms with default settings: S and the causes on BATADAL, garbage in training, and slow drift.

python -m benchmarks.alarms [--seed N] [--run FOLDER] [--only score|garbage|drift]
"""

import argparse
import re
from collections import Counter

import numpy as np

from benchmarks import drift, garbage
from kiteprior.cli.output import format_table
from kiteprior.data.registry import entry, locate, spec_path
from kiteprior.monitoring.scores import score_alarms
from kiteprior.runs.folder import load_run
from kiteprior.runs.prediction import predict
from kiteprior.runs.run import Run
from kiteprior.runs.training import train

FILES = {"file 04 (tuned on)": "BATADAL_dataset04.csv", "test file": "BATADAL_test_dataset.csv"}


def involves(cause: str, targets: set[str]) -> bool:
    """Whether the cause reads a sensor of one of the tanks or actuators, such as L_T1 for T1."""
    return bool(targets & set(re.findall(r"\b[LFS]_(\w+)", cause)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--run", help="score this run folder instead of training one")
    parser.add_argument("--only", choices=["score", "garbage", "drift"])
    options = parser.parse_args()
    if options.only in (None, "score"):
        if options.run:
            print_scores(load_run(options.run))
        else:
            print_scores(train(spec_path("batadal"), "batadal", seed=options.seed, baselines=False))
    if options.only in (None, "garbage"):
        print("\n" + format_table(garbage.HEADER, map(garbage.agreement, garbage.PLANTS)))
    if options.only in (None, "drift"):
        print("\n" + format_table(drift.HEADER, (drift.figures(*case) for case in drift.cases())))


def print_scores(run: Run) -> None:
    print(*run.monitor.description, sep="\n")

    paths = locate("batadal")
    attacks = entry("batadal").label["intervals"]
    scores, causes = [], []
    for title, name in FILES.items():
        rows = predict(run, paths[name])
        attacked = np.zeros(len(rows))
        for number, attack in enumerate(attacks, 1):
            during = rows["time"].between(attack["start"], attack["end"]).to_numpy()
            if not during.any():
                continue
            attacked[during] = 1
            leading = [cause.split("; ")[0] for cause in rows["cause"][during] if cause] or [""]
            usual = Counter(leading).most_common(1)[0][0]
            targets = {attack["tank"], *attack["actuators"]} - {None}
            delay = int(rows["alarm"][during].argmax()) if usual else None
            verdicts = [involves(usual, targets), involves(leading[0], targets)]
            causes.append([number, " ".join(sorted(targets)), delay, *verdicts, usual])
        score = score_alarms(run.spec, [(attacked, rows["alarm"].to_numpy())])
        keys = ["true_positive_rate", "true_negative_rate", "events_caught", "mean_delay_steps"]
        scores.append([title, f"{score['s']:.4f}", *(score[key] for key in [*keys, "false_alarms"])])

    print("\n" + format_table(["data", "S", "TPR", "TNR", "caught", "delay, h", "false alarms"], scores))
    header = ["attack", "target", "delay, h", "usual cause right", "first cause right", "usual leading cause"]
    print("\n" + format_table(header, causes))
    usual_right, first_right = (sum(row[column] for row in causes) for column in (3, 4))
    print(f"\nThe leading cause involves the target in {usual_right} of {len(causes)} attacks")
    print(f"({first_right} if only each attack's first alarmed row is counted).")


if __name__ == "__main__":
    main()
