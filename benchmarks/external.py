"""Outside models on a built-in data set's own split and strata.

pip install '.[benchmark]'
python -m benchmarks.external batadal [--model patchtst] [--seed 0] [--effort 1]
"""

import argparse
import json
import time

from benchmarks.external_chronos import chronos2
from benchmarks.external_supervised import itransformer, patchtst
from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import spec_path
from kiteprior.language import load_spec
from kiteprior.learning.problem import prepare

# Each takes a problem and a seed, and returns the scores of the spec's first event on the test rows.
MODELS = {"patchtst": patchtst, "itransformer": itransformer, "chronos2": chronos2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a built-in data set")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies each model's budget")
    options = parser.parse_args()
    spec = load_spec(spec_path(options.data))
    problem = prepare(spec, load_dataset(spec, options.data))
    for name in options.model or MODELS:
        started = time.process_time()
        scores = MODELS[name](problem, options.seed, options.effort)
        line = {key: scores[key] for key in ("h_auroc", "subsample", "budget", "series") if key in scores}
        line |= {stratum: found["h_auroc"] for stratum, found in scores["strata"].items()}
        print(json.dumps({"model": name, **line, "cpu_seconds": round(time.process_time() - started, 1)}))


if __name__ == "__main__":
    main()
