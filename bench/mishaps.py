"""Measures how often the check refuses or alters an ordinary scan, and how often it misses a mishap.

    python3 bench/mishaps.py build/fdkrecon UNCHECKED 500

UNCHECKED is a build from before the check. It gives the bits that an ordinary scan must keep, each mishap's
cost, and the error that is left when the remaining data is described rightly. docs/fit.md has the method.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tifffile
from auto_corrections import Array
from planted import MISHAPS, RARE, Planted
from varied_scans import ALIGNMENT, SIZES, Scan, measured_scan, simulated_scan, smoothed

COSTLY = 0.1
ORDINARY = "Ordinary scan"
ORDINARY_OUTCOMES = ["same bits", "refused already", "refused", "improved", "altered"]
COSTLY_OUTCOMES = ["repaired", "refused", "missed", "refused already", "no better possible"]
MILD_OUTCOMES = ["mild", "mild, refused", "mild, made worse"]


@dataclass
class Result:
    volume: Array | None  # None if the scan is refused
    said: str  # the findings, or the error


def run(program: Path, folder: Path) -> Result:
    done = subprocess.run([program, folder / "config.json", "--json"], capture_output=True, text=True)
    if done.returncode == 2:
        return Result(None, done.stderr[done.stderr.rfind("error:") :].strip())
    if done.returncode:
        raise RuntimeError(f"{program} ended with status {done.returncode}: {done.stderr}")
    answer = json.loads(done.stdout)
    findings = answer.get("findings", [])
    return Result(
        tifffile.imread(folder / "volume.tif").reshape(answer["volume"]["size"][::-1]),
        ", ".join(f"{finding['name']} {finding['action']}" for finding in findings),
    )


@dataclass
class Reference:
    right: Array  # the volume of the scan without a mishap
    ideal: Array  # the same without noise, and with the true alignment; of a measured scan, `right` again

    def errors_of(self, result: Result) -> Array:
        """The relative RMS error that a volume has beyond that of the right one: as it is, and after a blur.

        Other noise of the same size is no error, as when a round sample's projections are exchanged. Both are
        infinite for a refusal. Undoing shifts shrinks the field of view, so masked voxels are left out,
        unless they are the majority. No data fixes where a sample that moved lies, so a small translation is
        fitted and taken off: to first order, it adds a multiple of each component of the gradient.
        """
        if result.volume is None:
            return np.full(2, np.inf)
        right, ideal = self.right, self.ideal
        is_seen = (right != 0) & (ideal != 0) & (result.volume != 0)
        if 2 * is_seen.sum() < np.count_nonzero(right):
            is_seen = right != 0
        gradient = [np.gradient(ideal, axis=axis) for axis in range(3) if ideal.shape[axis] > 1]
        fields = np.where(is_seen, [right, result.volume - ideal, right - ideal, *gradient], 0).astype(float)
        errors = []
        for version in fields, np.array([smoothed(field, 1) for field in fields]):
            whole, differences, slopes = np.split(version[:, is_seen], [1, 3])
            shifts = np.linalg.lstsq(slopes @ slopes.T, slopes @ differences.T, rcond=None)[0].clip(-1, 1)
            squares = ((differences - shifts.T @ slopes) ** 2).sum(1)
            errors.append(np.sqrt(max(squares[0] - squares[1], 0)) / np.linalg.norm(whole))
        return np.array(errors)


def outcome_of(before: Array, after: Array, least: Array) -> str:
    """Judges a mishap by its errors without the check, with it, and after the best repair, if any."""
    allowed = np.maximum(0.05, 1.25 * np.where(np.isinf(least), 0, least) + 0.03)
    cost, error = before[0], after[0]
    if cost <= COSTLY:
        return "mild, refused" if np.isinf(error) else "mild, made worse" if error > cost + 0.05 else "mild"
    if np.isinf(error):
        return "refused already" if np.isinf(cost) else "refused"
    return "missed" if any(after > allowed) else "repaired" if any(before > allowed) else "no better possible"


@dataclass
class Trial:
    options: argparse.Namespace

    def reconstruct(self, scan: Scan, is_checked: bool) -> Result:
        program = (self.options.program if is_checked else self.options.unchecked).resolve()
        with tempfile.TemporaryDirectory() as name:
            scan.write(Path(name))
            return run(program, Path(name))

    def show(self, name: str, scan: Scan, text: str) -> None:
        print(f"{name}: {text} | {scan.title}", flush=True)
        if self.options.keep:
            folder = self.options.keep / name.lower().replace(",", "").replace(" ", "-")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            scan.write(folder)

    def ideal_of(self, scan: Scan, right: Array) -> Array:
        if not scan.without_noise:
            return right
        clean = replace(scan, images=scan.without_noise(scan.poses()), typed=ALIGNMENT)
        ideal = self.reconstruct(clean, False).volume
        return right if ideal is None else ideal

    def judge_ordinary(self, name: str, scan: Scan, right: Result) -> str:
        """A scan can improve if its axis is off, and the alignment could not tell."""
        got = self.reconstruct(scan, True)
        if got.volume is None:
            outcome = "refused already" if right.volume is None else "refused"
        elif right.volume is None:
            outcome = "altered"
        elif np.array_equal(got.volume, right.volume):
            return "same bits"
        else:
            loss = Reference(got.volume, self.ideal_of(scan, right.volume)).errors_of(right)
            outcome = "improved" if all(loss > 0) else "altered"
        self.show(name, scan, f"{outcome} | {got.said}")
        return outcome

    def judge_mishap(self, name: str, planted: Planted, reference: Reference) -> str:
        got = self.reconstruct(planted.faulty, True)
        before, after = reference.errors_of(self.reconstruct(planted.faulty, False)), reference.errors_of(got)
        least = np.full(2, np.inf)
        if planted.cured and before[0] > COSTLY and got.volume is not None:
            least = reference.errors_of(self.reconstruct(planted.cured, False))
        outcome = outcome_of(before, after, least)
        if outcome in ("missed", "mild, made worse"):
            errors = {"cost": before, "now": after, "best": least}
            figures = ", ".join(
                f"{word} {e[0]:.0%} ({e[1]:.0%})" for word, e in errors.items() if e[0] < np.inf
            )
            self.show(name, planted.faulty, f"{outcome}; {planted.detail}; {figures} | {got.said}")
        return outcome

    def outcomes_of(self, name: str, scan: Scan, seed: int, mishaps: int) -> Iterator[tuple[str, str]]:
        """Yields (kind, outcome): for the scan as it is, and then for each mishap that is drawn."""
        if not scan.has_every_direction():  # a measured scan that is a mishap as it stands
            yield "Aborted scan", "refused" if self.reconstruct(scan, True).volume is None else "missed"
            return
        right = self.reconstruct(scan, False)
        yield ORDINARY, self.judge_ordinary(name, scan, right)
        if right.volume is None:
            return
        reference = Reference(right.volume, self.ideal_of(scan, right.volume))
        kinds = list(MISHAPS)
        weights = np.array([6 if MISHAPS[kind] in RARE else 1 for kind in kinds])
        order = np.random.default_rng([seed, 4]).choice(
            len(kinds), len(kinds), False, weights / weights.sum()
        )
        for index in order:
            kind = kinds[index]
            if mishaps and (planted := MISHAPS[kind](scan, np.random.default_rng([seed, 5, index]))):
                mishaps -= 1
                yield kind, self.judge_mishap(f"{name} {kind}", planted, reference)

    def simulate(self, seed: int) -> list[tuple[str, str]]:
        scan = simulated_scan(seed, SIZES[self.options.size])
        return list(self.outcomes_of(f"seed {seed}", scan, seed, self.options.mishaps))


def print_tables(title: str, counts: Counter[tuple[str, str]]) -> None:
    def row(*cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |")

    print(f"\n## {title}\n")
    print("Ordinary: " + ", ".join(f"{counts[ORDINARY, outcome]} {outcome}" for outcome in ORDINARY_OUTCOMES))
    totals = {name: sum(counts[kind, name] for kind in MISHAPS) for name in COSTLY_OUTCOMES + MILD_OUTCOMES}
    print(f"Costing up to {COSTLY:.0%}: " + "; ".join(f"{totals[name]} {name}" for name in MILD_OUTCOMES))
    caught = totals["repaired"] + totals["refused"]
    print(f"Costing more: {caught} of {caught + totals['missed']} repaired or refused\n")
    row("Mishap", *(outcome.capitalize() for outcome in COSTLY_OUTCOMES))
    row(*["---"] * (1 + len(COSTLY_OUTCOMES)))
    for kind in MISHAPS:
        row(kind, *(counts[kind, outcome] for outcome in COSTLY_OUTCOMES))
    row("All", *(totals[outcome] for outcome in COSTLY_OUTCOMES))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("unchecked", type=Path)
    parser.add_argument("scans", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--size", choices=list(SIZES), default="usual")
    parser.add_argument("--mishaps", type=int, default=2, help="how many to plant on each simulated scan")
    parser.add_argument("--measured", type=Path, help="also plant every mishap on each */config.json in here")
    parser.add_argument("--keep", type=Path, help="a folder for the scans that went wrong")
    options = parser.parse_args()
    trial = Trial(options)
    counts: Counter[tuple[str, str]] = Counter()
    with ProcessPoolExecutor() as pool:
        for outcomes in pool.map(
            trial.simulate, range(options.first_seed, options.first_seed + options.scans)
        ):
            counts.update(outcomes)
    if counts:
        print_tables("Simulated scans", counts)
    if options.measured:
        counts.clear()
        for seed, path in enumerate(sorted(options.measured.glob("*/config.json")), options.first_seed):
            name = path.parent.name
            counts.update(trial.outcomes_of(f"{name} typed", measured_scan(path, ALIGNMENT), seed, 0))
            counts.update(trial.outcomes_of(name, measured_scan(path, ()), seed, len(MISHAPS)))
        print_tables("Measured scans", counts)


if __name__ == "__main__":
    main()
