"""Times fdkrecon, and LEAP beside it, from projection files to slice files. Prints a Markdown table."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

ROOT = Path(__file__).resolve().parent.parent

# The middle of the simulated Shepp-Logan head, as `fdkrecon simulate --verbose` gives it for these jobs.
BRAIN_PER_MM = 0.008
MOST_VALUE_ERROR = 0.01
MOST_DISAGREEMENT = 0.02


@dataclass
class Timing:
    seconds: list[float]
    outputs: list[str]

    def __str__(self) -> str:
        return f"{self.median():.2f} s ({min(self.seconds):.2f} to {max(self.seconds):.2f})"

    def median(self) -> float:
        return statistics.median(self.seconds)


def time_runs(command: list[str | Path], output: Path, runs: int) -> Timing:
    """Times whole processes, after one run that is not counted. The last run's output stays."""
    timing = Timing([], [])
    for _ in range(runs + 1):
        shutil.rmtree(output, ignore_errors=True)
        start_seconds = time.perf_counter()
        result = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        timing.seconds.append(time.perf_counter() - start_seconds)
        timing.outputs.append(result.stdout)
    return Timing(timing.seconds[1:], timing.outputs[1:])


def check_value(output: Path) -> None:
    slices = sorted(output.glob("*.tif"))
    image = tifffile.imread(slices[len(slices) // 2])
    middle, reach = len(image) // 2, len(image) // 64
    value = image[middle - reach : middle + reach, middle - reach : middle + reach].mean()
    if not abs(value / BRAIN_PER_MM - 1) < MOST_VALUE_ERROR:
        sys.exit(f"{output} has {value} /mm at its centre, where the phantom has {BRAIN_PER_MM}")


def disagreement(ours: Path, theirs: Path) -> float:
    """The worst relative RMS difference of three slices, inside the field of view."""
    names = sorted(path.name for path in ours.glob("*.tif"))
    worst = 0.0
    for share in 0.39, 0.5, 0.78:
        first, second = (
            tifffile.imread(folder / names[int(share * len(names))]) for folder in (ours, theirs)
        )
        y, x = np.indices(first.shape) - (len(first) - 1) / 2
        inside = np.hypot(x, y) < 0.45 * len(first)
        worst = max(worst, float(np.linalg.norm((first - second)[inside]) / np.linalg.norm(first[inside])))
    if not worst < MOST_DISAGREEMENT:
        sys.exit(f"{ours} and {theirs} differ by {worst:.1%}, so their times cannot be compared")
    return worst


def run_job(name: str, folder: Path, options: argparse.Namespace) -> list[str]:
    config = Path(shutil.copy(ROOT / "data-samples" / f"job-{name}.json", folder))
    subprocess.run([options.program, "simulate", config, "--quiet"], check=True)
    slices = folder / json.loads(config.read_text())["output"]["path"]
    settings = [word for setting in options.set for word in ("--set", setting)]
    ours = time_runs([options.program, config, "--json", "--quiet", *settings], slices, options.runs)
    check_value(slices)
    gups = statistics.median(json.loads(output)["gups"] for output in ours.outputs)
    row = [name.upper(), str(ours), f"{gups:.0f}"]
    if not options.leap:
        return row

    script, leap_slices = ROOT / "bench" / "leap_fdk.py", folder / "leap"
    leap = time_runs([sys.executable, script, options.leap, config, leap_slices], leap_slices, options.runs)
    check_value(leap_slices)
    return [
        *row,
        str(leap),
        f"{leap.median() / ours.median():.1f}",
        f"{disagreement(slices, leap_slices):.2%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=["a", "b", "c"])
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "fdkrecon")
    parser.add_argument("--leap", type=Path, help="the prefix that LEAP is installed in")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="where scans and volumes go")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to fdkrecon")
    options = parser.parse_args()

    heads = ["Job", "fdkrecon", "GUPS", *(["LEAP", "Times as fast", "Difference"] if options.leap else [])]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for name in options.jobs:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            print("|", " | ".join(run_job(name, Path(folder), options)), "|", flush=True)


if __name__ == "__main__":
    main()
