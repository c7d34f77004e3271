"""Times `kiteprior lint` on BATADAL's spec and on generated plants: python -m benchmarks.lint_speed"""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import kiteprior
from benchmarks.timing import median_seconds
from kiteprior.language.linting.running import lint_paths
from kiteprior.resources import SPECS_DIR

SECONDS_ALLOWED = 0.5
GROWTH_ALLOWED = 12


def generated_plant(variables: int) -> str:
    """A chain of pumped tanks. Each has four variables, a balance, a control, a law and five edges."""
    lines = ["plant chain", "time stamp", "step 1 h", "context 12 h", "horizon 6 h", "period daily = 24 h"]
    for n in range(variables // 4):
        lines += [
            f"var level{n} : level [m] range 0 .. 6 warn 0.5 .. 5.5",
            f"var flow{n} : flow [L/s] range 0 .. 50",
            f"var head{n} : head [m]",
            f"var pump{n} : status",
            f"conserve zone{n} {{",
            f"  inflow flow{n}",
            f"  outflow flow{n - 1}" if n else "  outflow fit(daily)",
            f"  storage 36 m2 * level{n}",
            "}",
            f"law curve{n}: head{n} = fit(flow{n}, flow{n}^2) when pump{n} within 0.01 m",
            f"control pump{n} by level{n} on below 1 m off above 5 m",
            f"cause pump{n} -> flow{n} -> level{n}, head{n}, level{max(n - 1, 0)}",
        ]
    return "\n".join(lines) + "\n"


def as_process(spec: Path, repeats: int) -> float:
    command = [sys.executable, "-m", "kiteprior", "lint", str(spec)]
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def main() -> int:
    compileall.compile_dir(Path(kiteprior.__file__).parent, quiet=1)  # As an install does.
    batadal = as_process(SPECS_DIR / "batadal.prior", repeats=9)
    print(f"batadal.prior, whole process: {batadal:.3f} s (limit {SECONDS_ALLOWED} s)")
    with tempfile.TemporaryDirectory() as folder:
        specs = [Path(folder, f"plant{size}.prior") for size in (1_000, 10_000)]
        for spec, size in zip(specs, (1_000, 10_000), strict=True):
            spec.write_text(generated_plant(size), encoding="utf-8")
        timings = {
            "whole process": [as_process(spec, repeats=3) for spec in specs],
            "without start-up": [median_seconds(lambda spec=spec: lint_paths([spec]), 3) for spec in specs],
        }
    for name, (small, large) in timings.items():
        print(f"1,000 and 10,000 variables, {name}: {small:.2f} s, {large:.2f} s, {large / small:.1f}×")
    growth = max(large / small for small, large in timings.values())
    return int(batadal >= SECONDS_ALLOWED or growth > GROWTH_ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
