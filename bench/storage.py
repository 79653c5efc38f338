"""Measures job B on real storage: from compressed files, from a cold disk, and under a memory limit."""

import argparse
import json
import mmap
import os
import re
import statistics
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import scans
import tifffile
from peer_files import all_cores
from runs import Bench, run_once, simulated

Image = npt.NDArray[Any]

# The disk is timed with these numbers of threads and both ways of syncing, and the best counts.
DISK_THREADS = (4, 32)
# The memory limit is this share of the scan's pixels, but at least so many MiB.
CAP_DIVISOR, LEAST_CAP_MIB = 4, 8


@dataclass
class Table:
    title: str
    heads: list[str]
    rows: list[list[str]]


@dataclass
class Format:
    title: str
    save: Callable[[Path, Image], object]
    ending: str = ".tif"
    rotate_deg: int = 0


def save_deflated(path: Path, image: Image, **layout: Any) -> None:
    tifffile.imwrite(path, image, compression="zlib", maxworkers=1, **layout)


def save_png(path: Path, image: Image) -> None:
    """Each row has PNG's filter 1: a byte is stored as its difference from that of the pixel to its left."""
    rows = image.astype(">u2", order="C").view(np.uint8)
    filtered = np.hstack([np.ones((len(rows), 1), np.uint8), rows[:, :2], rows[:, 2:] - rows[:, :-2]])
    header = struct.pack(">IIBBBBB", *image.shape[::-1], 16, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes()), b"IEND"]
    framed = [
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    ]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


PLAIN = Format("TIFF", tifffile.imwrite)
COMPRESSED = [
    Format("TIFF, Deflate, strips of 128 rows", partial(save_deflated, rowsperstrip=128)),
    Format("TIFF, Deflate, one strip", partial(save_deflated, rowsperstrip=1 << 20)),
    Format("TIFF, Deflate, tiles of 256²", partial(save_deflated, tile=(256, 256))),
    Format("PNG", save_png, ".png"),
]
ROTATED = Format(
    "TIFF, rotated by 90°", lambda path, image: tifffile.imwrite(path, np.rot90(image, -1)), rotate_deg=90
)


@contextmanager
def converted(bench: Bench, form: Format, place: Path) -> Iterator[Bench]:
    """A copy of the scan in another format, in a temporary folder under `place`."""
    with tempfile.TemporaryDirectory(dir=place) as name:
        projections = {**bench.config["projections"], "rotate_deg": form.rotate_deg}
        Path(name, "scan").mkdir()
        for key in "files", "flats", "darks":
            files = list(bench.path.parent.glob(projections[key]))
            copies = [Path(name, "scan", file.stem + form.ending) for file in files]
            with all_cores() as pool:
                list(pool.map(lambda file, copy: form.save(copy, tifffile.imread(file)), files, copies))
            projections[key] = f"scan/{Path(projections[key]).stem}{form.ending}"
        config = {**bench.config, "projections": projections}
        Path(name, "config.json").write_text(json.dumps(config))
        yield replace(bench, config=config, path=Path(name, "config.json"))


def files_of(copy: Bench) -> list[Path]:
    return sorted((copy.path.parent / "scan").iterdir())


def bytes_of(copy: Bench) -> int:
    return sum(file.stat().st_size for file in files_of(copy))


def evict(files: list[Path]) -> None:
    """Removes these files, and no others, from the system's file cache."""
    os.sync()
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_threads(work: Callable[[list[Path]], None], files: list[Path], threads: int) -> float:
    start_seconds = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [files[first::threads] for first in range(threads)]))
    return time.perf_counter() - start_seconds


def time_reading(files: list[Path], threads: int) -> float:
    largest_bytes = max(file.stat().st_size for file in files)

    def read(share: list[Path]) -> None:
        buffer = mmap.mmap(-1, largest_bytes)
        for path in share:
            with path.open("rb", buffering=0) as file:
                file.readinto(buffer)

    evict(files)
    return time_threads(read, files, threads)


def time_writing(folder: Path, size: list[int], syncs_each: bool, threads: int) -> float:
    """Writes a file for each slice. Unless each is synced, its write-back is only started."""
    voxels = os.urandom(4 * size[0] * size[1])

    def write(share: list[Path]) -> None:
        for path in share:
            with path.open("wb") as file:
                file.write(voxels)
                file.flush()
                if syncs_each:
                    os.fsync(file.fileno())
                else:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    with tempfile.TemporaryDirectory(dir=folder) as name:
        os.sync()
        start_seconds = time.perf_counter()
        time_threads(write, [Path(name, str(index)) for index in range(size[2])], threads)
        os.sync()
        return time.perf_counter() - start_seconds


def command_of(bench: Bench, output: Path, *settings: str) -> list[str | Path]:
    wanted = [*bench.options.set, *settings, f"output.path={output}/"]
    words = [word for setting in wanted for word in ("--set", setting)]
    return [bench.options.program, bench.path, "--json", "--quiet", *words]


def time_cold(bench: Bench, disk: Path) -> Table:
    with converted(bench, PLAIN, disk) as copy:
        files = files_of(copy)

        def command(output: Path) -> list[str | Path]:
            evict(files)
            return command_of(copy, output)

        ours = copy.time(command)
        size, runs = bench.config["volume"]["size"], range(bench.options.runs)

        def best(*ways: Callable[[int], float]) -> float:
            return min(
                statistics.median(way(threads) for _ in runs) for way in ways for threads in DISK_THREADS
            )

        read = best(partial(time_reading, files))
        write = best(*(partial(time_writing, copy.path.parent, size, each) for each in (False, True)))
    return Table(
        f"Job B from a cold disk to the disk, in {disk}",
        ["Time", "The disk reads the scan in", "It writes and syncs the volume in", "Time over their sum"],
        [[str(ours), f"{read:.2f} s", f"{write:.2f} s", f"{ours.seconds() / (read + write):.2f}"]],
    )


def bytes_read_by_children() -> int:
    """Linux adds what a process has read to its parent's count when it ends."""
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


def count_under_cap(copy: Bench, cap_mib: int, disk: Path) -> list[str]:
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        before = bytes_read_by_children()
        run = run_once(command_of(copy, Path(folder, "slices"), f"compute.host_memory_mb={cap_mib}"), {})
        counted = bytes_read_by_children() - before
    reported, scan_bytes = json.loads(run.printed)["bytes_read"], bytes_of(copy)
    return [f"{run.seconds:.2f} s", f"{reported / scan_bytes:.2f}", f"{counted / scan_bytes:.2f}"]


def measure(options: argparse.Namespace, disk: Path) -> Iterator[Table]:
    """`options` are those of benchmark.py. `disk` is a folder on a real disk, with room for 12 GB."""
    config = scans.job("b", options.shrink)
    pixel_bytes = 2 * config["projections"]["count"] * prod(config["simulation"]["detector"])
    cap_mib = max(pixel_bytes // CAP_DIVISOR >> 20, LEAST_CAP_MIB)
    with simulated(config, options) as bench:
        yield time_cold(bench, disk)
        rows = []
        for form in PLAIN, ROTATED, *COMPRESSED:
            with converted(bench, form, options.scratch) as copy:
                size = f"{bytes_of(copy) / 1e9:.2f} GB"
                rows.append([form.title, size, str(copy.ours()), *count_under_cap(copy, cap_mib, disk)])
    capped = [
        f"To the disk, within {cap_mib} MiB",
        "`bytes_read` then, over the size",
        "By the system's count",
    ]
    yield Table("Job B by the projections' format", ["Format", "Size", "Time", *capped], rows)
