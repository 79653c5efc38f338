"""Times fdkrecon and its peers (LEAP, ASTRA and Plastimatch, if installed) from files to files.

Every volume is checked against the phantom. The tables of docs/speed.md are printed as Markdown, by part:

jobs       jobs A, B and C against the peers; how near each stage is to its hardware limit; kernel scaling
orbits     a helix and laminography of job B's size, and the cost of the cone correction
scans      misaligned scans of job B's size, with four lanes and with one (compute.lanes=1)
projector  job B's forward projection and adjoints with the arrays on the GPU; needs CuPy
arrays     calls of the Python package on job B and on a small job, with numpy and CuPy, against the peers
outputs    job B written to single files, plain and compressed, and to a folder
storage    job B from compressed files, from a cold disk, and under a memory limit
cpu        each instruction set on one thread and on all, against Plastimatch; filtering's share of job A
"""

import argparse
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import combinations
from math import prod
from pathlib import Path

import arrays
import chart
import limits
import phantom
import plastimatch
import projector
import scans
import storage
from runs import Bench, Run, Timing, simulated

INSTRUCTIONS = {"plain": "Plain C", "avx2": "AVX2", "avx512": "AVX-512"}
PEERS: dict[str, tuple[str, Callable[[Bench], Timing]]] = {
    "leap": ("LEAP", Bench.leap),
    "astra": ("ASTRA", Bench.astra),
    "plastimatch": ("Plastimatch", Bench.plastimatch),
}
# Run-to-run variation of the kernel time per voxel update, which the scaling check allows for.
GROWTH_NOISE = 0.05


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(title: str, *heads: str) -> None:
    print(f"\n## {title}\n")
    print_row(*heads)
    print("|---" * len(heads) + "|")


def rate(gups: float) -> str:
    return f"{gups:,.0f}" if gups >= 100 else f"{gups:.2f}"


def try_peer(name: str, time: Callable[[], Timing], options: argparse.Namespace) -> Timing | None:
    """Gives None if the peer fails, so that the other measurements still run."""
    try:
        return time()
    except (subprocess.CalledProcessError, phantom.WrongResult) as failure:
        print(f"{name} is left out: {failure}", file=sys.stderr)
        options.has_failed = True
        return None


def time_jobs(options: argparse.Namespace) -> None:
    print_head("Files to files", "Job", "Program", "Time", "Relative to fdkrecon", "GUPS", "Error")
    ours: dict[str, Timing] = {}
    bars: dict[str, dict[str, float]] = {}
    for job in options.jobs:
        with simulated(scans.job(job, options.shrink), options) as bench:
            own = ours[job] = bench.ours()
            times = bars[f"Job {job.upper()}"] = {"fdkrecon": own.seconds()}
            print_row(job.upper(), "fdkrecon", str(own), "", rate(own.reported("gups")), f"{own.error:.1%}")
            # Plastimatch runs on the CPU, a thousand times slower than a GPU, so only CPU runs include it.
            peers = [peer for peer in options.peers if (peer == "plastimatch") != options.uses_gpu]
            for name, time in (PEERS[peer] for peer in peers if job in options.peer_jobs):
                if peer := try_peer(name, partial(time, bench), options):
                    times[name] = peer.seconds()
                    ratio = f"{peer.seconds() / own.seconds():.1f}"
                    print_row(job.upper(), name, str(peer), ratio, "", f"{peer.error:.1%}")
    print("\nfdkrecon computes only the field of view; ASTRA and Plastimatch compute the corners too.")
    if any("Plastimatch" in times for times in bars.values()):
        print("Plastimatch reads attenuation from its own files; its values are rescaled to fit.")
    if options.chart:
        options.chart.write_text(chart.draw(f"From files to files on {options.machine}", bars))

    print_head("Stages against their limits", "Job", "Stage", "Limit", "Least time", "Took", "Share")
    files = limits.measure_files(options.scratch, max(16 // options.shrink, 1))
    card = limits.measure_card(options.program) if options.uses_gpu else None
    for job, own in ours.items():
        for row in limits.shares(scans.job(job, options.shrink), own, files, card):
            print_row(job.upper(), *row)
    if len(ours) > 1:
        print_growth(ours, options.shrink)


def print_growth(ours: dict[str, Timing], shrink: int) -> None:
    print_head("Growth of kernel time", "Jobs", "Work", "Kernel time", "At most linear, within 5%")
    configs = {job: scans.job(job, shrink) for job in sorted(ours)}
    work = {job: each["projections"]["count"] * prod(each["volume"]["size"]) for job, each in configs.items()}
    for small, large in combinations(configs, 2):
        wanted = work[large] / work[small]
        found = ours[large].stage_seconds("backproject") / ours[small].stage_seconds("backproject")
        is_linear = "yes" if found <= wanted * (1 + GROWTH_NOISE) else "**no**"
        print_row(f"{small.upper()} to {large.upper()}", f"x {wanted:.1f}", f"x {found:.1f}", is_linear)


def time_scans(options: argparse.Namespace) -> None:
    heads = ("Lanes", "GUPS", "Time", "Error", "GUPS, one lane", "Time, one lane", "Error, one lane")
    print_head("Misaligned scans of job B's size", "Scan", *heads)
    for name in options.scans:
        with simulated(scans.scan(name, options.shrink), options) as bench:
            timings = bench.ours(), bench.ours("compute.lanes=1")
        cells = [
            cell for own in timings for cell in (rate(own.reported("gups")), str(own), f"{own.error:.2%}")
        ]
        print_row(scans.SCANS[name].title, f"{timings[0].reported('lanes'):.0f}", *cells)


def time_orbits(options: argparse.Namespace) -> None:
    print_head("Other orbits", "Scan", "Time", "Preparing", "Filtering", "Backprojecting", "Error")

    def print_timing(title: str, own: Timing) -> None:
        stages = (f"{own.stage_seconds(stage):.3f} s" for stage in ("prepare", "filter", "backproject"))
        print_row(title, str(own), *stages, f"{own.error:.2%}")

    with simulated(scans.helix(options.shrink), options) as bench:
        print_timing("A helix, by the exact formula", bench.ours())
    with simulated(scans.laminography(options.shrink), options) as bench:
        print_timing("Laminography at 30°", bench.ours())
    with simulated(scans.job("b", options.shrink), options) as bench:
        for _ in range(2):
            print_timing("Job B", bench.ours())
            print_timing("Job B without the cone correction", bench.ours("corrections.cone=false"))


def time_outputs(options: argparse.Namespace) -> None:
    print_head("Job B's output", "Output", "Time", "Relative to a folder")
    with simulated(scans.job("b", options.shrink), options) as bench:
        folder = bench.ours()
        print_row("A folder", str(folder), "")
        for ending in ".tif", ".nrrd", ".nii.gz":
            file = bench.ours(name=f"volume{ending}")
            print_row(f"One `{ending}`", str(file), f"{file.seconds() / folder.seconds():.2f}")


def time_projector(options: argparse.Namespace) -> None:
    print_head("Job B's projector, from arrays to arrays", *projector.HEADS)
    counts = options.shrink, options.runs, options.warm_ups
    for row in projector.measure(options.program, *counts, options.uses_gpu):
        print_row(*row.cells())


def time_arrays(options: argparse.Namespace) -> None:
    print_head("The Python package, from arrays to arrays", *projector.HEADS)
    for shrink in dict.fromkeys((options.shrink, max(options.shrink, arrays.SMALL_SHRINK))):
        counts = shrink, options.runs, options.warm_ups
        for row in arrays.measure(options.program, *counts, options.uses_gpu):
            print_row(*row.cells())
        for peer in (peer for peer in options.peers if options.uses_gpu and peer != "plastimatch"):
            script, folder = scans.ROOT / "bench" / "peer_arrays.py", vars(options)[peer] or "."
            result = subprocess.run(
                [sys.executable, script, peer, folder, *map(str, counts)], stdout=subprocess.PIPE, check=False
            )
            options.has_failed |= result.returncode != 0
            for line in result.stdout.splitlines():
                if line.startswith(b'["'):
                    print_row(*json.loads(line))


def one_thread_gups(bench: Bench, instructions: str, *settings: str) -> float:
    timing = bench.ours("compute.devices=cpu", "compute.threads=1", *settings, instructions=instructions)
    return timing.median(lambda run: json.loads(run.printed)["gups"] / run.running_share())


def plastimatch_gups(bench: Bench) -> float | None:
    """Plastimatch has no field-of-view mask, so its rate counts all voxels."""
    updates = bench.config["projections"]["count"] * prod(bench.config["volume"]["size"])

    def gups(run: Run) -> float:
        return float(1e-9 * updates / (plastimatch.backprojection_seconds(run.printed) * run.running_share()))

    timing = try_peer("Plastimatch", partial(bench.plastimatch, threads=1), bench.options)
    return timing.median(gups) if timing else None


def time_thin_job(name: str, kernels: list[str], options: argparse.Namespace) -> None:
    baseline = None
    for tilt_deg in options.tilts:
        with simulated(scans.thin_job(name, options.shrink, tilt_deg), options) as bench:
            if tilt_deg == 0 and "plastimatch" in options.peers and (baseline := plastimatch_gups(bench)):
                print_row(name.upper(), "Plastimatch", "0°", rate(baseline), *[""] * 5)
            for instructions in kernels:
                one = one_thread_gups(bench, instructions)
                one_lane = one_thread_gups(bench, instructions, "compute.lanes=1")
                many = bench.ours("compute.devices=cpu", instructions=instructions).reported("gups")
                cells = [name.upper(), INSTRUCTIONS[instructions], f"{tilt_deg:g}°"]
                for gups in one, one_lane:
                    cells += [rate(gups), f"{gups / baseline:.1f}" if baseline else ""]
                print_row(*cells, rate(many), f"{many / one:.1f}")


def time_cpu(options: argparse.Namespace) -> None:
    cores, best = options.cpu["cores"], options.cpu["instructions"]
    heads = (
        "GUPS, one thread",
        "Relative to Plastimatch",
        "GUPS, one thread and one lane",
        "Relative to Plastimatch",
        f"GUPS, {cores} threads",
        "Relative to one thread",
    )
    print_head("Backprojection on the CPU", "Job", "Kernel", "Tilt", *heads)
    available = list(INSTRUCTIONS)[: list(INSTRUCTIONS).index(best) + 1]
    for name in options.thin_jobs:
        time_thin_job(name, [each for each in available if each in options.instructions], options)
    print("\nSingle-thread rates, including Plastimatch's, are based on CPU time.")
    print("One lane is the rate of a scan without the quarter-turn symmetry.")
    if "a" not in options.jobs:
        return
    print_head(f"Job A on {cores} threads", "Kernel", "Time", "GUPS", "Filtering", "Its share of the time")
    with simulated(scans.job("a", options.shrink), options) as bench:
        own = bench.ours("compute.devices=cpu")
    seconds = own.stage_seconds("filter")
    share = f"{seconds / own.seconds():.0%}"
    print_row(INSTRUCTIONS[best], str(own), rate(own.reported("gups")), f"{seconds:.2f} s", share)


def time_storage(options: argparse.Namespace) -> None:
    for table in storage.measure(options, options.disk.resolve()):
        print_head(table.title, *table.heads)
        for row in table.rows:
            print_row(*row)


PARTS = {
    "jobs": time_jobs,
    "orbits": time_orbits,
    "scans": time_scans,
    "projector": time_projector,
    "arrays": time_arrays,
    "outputs": time_outputs,
    "storage": time_storage,
    "cpu": time_cpu,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--jobs", nargs="*", choices=list("abc"), default=list("abc"))
    parser.add_argument("--scans", nargs="+", choices=list(scans.SCANS), default=list(scans.SCANS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="if installed")
    parser.add_argument(
        "--peer-jobs", nargs="+", choices=list("abc"), default=list("ab"), help="default: a b"
    )
    parser.add_argument("--instructions", nargs="+", choices=list(INSTRUCTIONS), default=list(INSTRUCTIONS))
    parser.add_argument(
        "--thin-jobs",
        nargs="*",
        choices=list("ab"),
        default=list("ab"),
        help="whose middle the CPU is timed on",
    )
    parser.add_argument("--tilts", nargs="*", type=float, default=[0, 0.5], help="on the CPU, in degrees")
    parser.add_argument("--program", type=Path, default=scans.ROOT / "build" / "fdkrecon")
    parser.add_argument("--leap", type=Path, help="the prefix that LEAP is installed in")
    parser.add_argument("--astra", type=Path, help="the folder that holds ASTRA, if Python does not find it")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="where scans and volumes go")
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"), help="a folder on a real disk")
    parser.add_argument("--runs", type=int, default=5, help="timed runs; the median is reported")
    parser.add_argument("--warm-ups", type=int, default=1, help="untimed runs before those")
    parser.add_argument("--shrink", type=int, choices=[1, 2, 4, 8, 16], default=1, help="divides every size")
    parser.add_argument("--chart", type=Path, help="an SVG file for the jobs' times")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to fdkrecon")
    options = parser.parse_args()
    if options.runs < 1 or options.warm_ups < 0:
        parser.error("--runs must be at least 1, and --warm-ups at least 0")
    if not shutil.which(options.program.resolve()):
        parser.error(f"{options.program} is not a program; build it, or give --program")
    options.program, options.scratch = options.program.resolve(), options.scratch.resolve()
    return options


def survey_machine(options: argparse.Namespace) -> None:
    listed = subprocess.run([options.program, "devices", "--json"], check=True, capture_output=True)
    *gpus, options.cpu = json.loads(listed.stdout)["devices"]
    options.uses_gpu = bool(gpus) and "compute.devices=cpu" not in options.set
    if options.uses_gpu:
        # Use one GPU, because the hardware limits and the peers' times are for one.
        options.set.insert(0, "compute.devices=[0]")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{options.cpu['cores']} cores" + (f" of {models[0]}" if models else "")
    options.machine = gpus[0]["name"] if options.uses_gpu else cpu
    is_installed = {
        "leap": options.leap,
        "astra": options.astra or importlib.util.find_spec("astra"),
        "plastimatch": shutil.which("plastimatch"),
    }
    absent = [PEERS[peer][0] for peer in options.peers if not is_installed[peer]]
    options.peers = [peer for peer in options.peers if is_installed[peer]]
    print(f"{options.machine} and {cpu}." if options.uses_gpu else f"{cpu}.", end=" ")
    print(f"Files in {options.scratch}; medians of {options.runs}, after {options.warm_ups} warm-ups.")
    print("Error is the RMS against the phantom, away from its edges, relative to the brain's attenuation.")
    if options.shrink > 1:
        print(f"All sizes are divided by {options.shrink}.")
    if absent:
        print(f"Not installed: {', '.join(absent)}.")


def main() -> None:
    options = parse_options()
    options.has_failed = False
    try:
        survey_machine(options)
        for part in options.parts:
            PARTS[part](options)
    except (OSError, subprocess.CalledProcessError, phantom.WrongResult) as failure:
        sys.exit(f"fdkrecon failed the benchmark: {failure}")
    sys.exit(1 if options.has_failed else 0)


if __name__ == "__main__":
    main()
