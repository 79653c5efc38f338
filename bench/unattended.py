"""Times `fdkrecon batch` or `--watch`, and checks that the volumes equal those of an ordinary run."""

import argparse
import filecmp
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SAMPLE_SECONDS = 0.01


class Job:
    """A simulated scan, with the volume and the time of an ordinary run as the reference."""

    def __init__(self, config: Path, scratch: Path, options: argparse.Namespace) -> None:
        self.scratch, self.program = scratch, options.program
        self.settings = [word for setting in options.set for word in ("--set", setting)]
        self.sections = json.loads(config.read_text())
        if not any(config.parent.glob(self.sections["projections"]["files"])):
            config = Path(shutil.copy(config, scratch))
            subprocess.run([self.program, "simulate", config, "--quiet", *self.settings], check=True)
        projections = self.sections["projections"]
        self.views = sorted(config.parent.glob(projections["files"]))
        for key in "files", "flats", "darks":
            projections[key] = str(config.parent.resolve() / projections[key])
        alone = [
            self.finish(self.start(self.config("alone"), "--overwrite")) for _ in range(1 + options.runs)
        ]
        self.alone_seconds = statistics.median(result["seconds"]["total"] for result in alone[1:])

    def config(self, name: str, **projections: str) -> Path:
        sections = {**self.sections, "output": {"path": f"{name}/"}}
        sections["projections"] = {**sections["projections"], **projections}
        path = self.scratch / f"{name}.json"
        path.write_text(json.dumps(sections))
        return path

    def start(self, *words: str | Path) -> "subprocess.Popen[bytes]":
        with open(self.scratch / "result", "w") as result:
            return subprocess.Popen(
                [self.program, *words, "--json", "--quiet", *self.settings], stdout=result
            )

    def finish(self, process: "subprocess.Popen[bytes]") -> Any:
        if process.wait() != 0:
            sys.exit(f"fdkrecon ended with status {process.returncode}")
        return json.loads((self.scratch / "result").read_text())

    def check_and_remove(self, name: str) -> None:
        wanted, found = self.scratch / "alone", self.scratch / name
        names = sorted(path.name for path in wanted.iterdir())
        if filecmp.cmpfiles(wanted, found, names, shallow=False)[0] != names:
            sys.exit(f"{found} differs from an ordinary run's volume")
        filecmp.clear_cache()
        shutil.rmtree(found)


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def time_batch(job: Job, count: int) -> None:
    configs = [job.config(f"scan-{number}") for number in range(count)]
    peaks, finished = [0.0] * (count + 1), 0
    start_seconds = time.perf_counter()
    process = job.start("batch", *configs)
    while process.poll() is None:
        while (job.scratch / f"scan-{finished}").exists():
            finished += 1
        peaks[finished] = max(peaks[finished], resident_mib(process.pid))
        time.sleep(SAMPLE_SECONDS)
    seconds = time.perf_counter() - start_seconds
    if job.finish(process)["done"] != count:
        sys.exit("not every scan was reconstructed")
    for number in range(count):
        job.check_and_remove(f"scan-{number}")
    quarters = [max(peaks[count * part // 4 : count * (part + 1) // 4], default=0) for part in range(4)]
    print(f"batch of {count}: {seconds:.2f} s, {seconds / count:.3f} s a scan", end="; ")
    print(f"alone {job.alone_seconds:.2f} s, without the exit")
    print("  peak resident MiB in each quarter of the batch:", *(f"{peak:.0f}" for peak in quarters))


def time_watch(job: Job, views_per_second: float) -> float:
    """Writes each file in two halves, like a scanner. Gives the time from the last file to the volume."""
    arriving = job.scratch / "arriving"
    process = job.start(job.config("watched", files="arriving/*.tif"), "--watch")
    arriving.mkdir()
    start_seconds = time.perf_counter()
    for number, view in enumerate(job.views):
        data = memoryview(view.read_bytes())
        with open(arriving / view.name, "wb", buffering=0) as file:
            for half, part in enumerate((data[: len(data) // 2], data[len(data) // 2 :])):
                time.sleep(
                    max(start_seconds + (number + half / 2) / views_per_second - time.perf_counter(), 0)
                )
                file.write(part)
    last_seconds = time.perf_counter()
    while not (job.scratch / "watched").exists() and process.poll() is None:
        time.sleep(0.002)
    volume_seconds = time.perf_counter() - last_seconds
    process.wait()
    exit_seconds = time.perf_counter() - last_seconds
    watch = job.finish(process)["watch"]
    job.check_and_remove("watched")
    shutil.rmtree(arriving)
    print(f"watch at {len(job.views) / (last_seconds - start_seconds):.0f} projections/s: ", end="")
    print(f"volume {volume_seconds:.3f} s and exit {exit_seconds:.3f} s after the last file; ", end="")
    print(f"{watch['early_views']} projections early, {watch['restarts']} restarts", flush=True)
    return volume_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["batch", "watch"])
    parser.add_argument(
        "--config", type=Path, help="default: job A for batch, B for watch; simulated if need be"
    )
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "fdkrecon")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="where scans and volumes go")
    parser.add_argument("--scans", type=int, default=20)
    parser.add_argument("--views-per-second", type=float, default=100)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to fdkrecon")
    options = parser.parse_args()

    config = options.config or ROOT / "data-samples" / (
        "job-a.json" if options.what == "batch" else "job-b.json"
    )
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        job = Job(config, Path(scratch), options)
        if options.what == "watch":
            seconds = [time_watch(job, options.views_per_second) for _ in range(options.runs)]
            print(f"median {statistics.median(seconds):.3f} s; alone {job.alone_seconds:.2f} s")
        else:
            for _ in range(options.runs):
                time_batch(job, options.scans)


if __name__ == "__main__":
    main()
