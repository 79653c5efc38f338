"""Measures the hardware's limits (file system, GPU, link), and how near each stage comes to them."""

import ctypes
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from math import prod
from pathlib import Path

from peer_files import all_cores
from runs import Timing
from scans import Config

FILE_BYTES = 4 << 20
BUFFER_BYTES = 256 << 10  # small and reused, so that it stays in the cache
TEXELS_PER_MULTIPROCESSOR_CLOCK = 4

# Values of the CUDA driver's CUdevice_attribute enum.
CLOCK_KHZ, MULTIPROCESSORS, MEMORY_CLOCK_KHZ, MEMORY_BUS_BITS = 13, 16, 36, 37


@dataclass
class Card:
    """A GPU's peak rates, per second."""

    texels: float
    memory_bytes: float
    upload_bytes: float
    download_bytes: float


def measure_card(program: Path) -> Card:
    listed = subprocess.run([program, "devices", "--bandwidth", "--json"], check=True, capture_output=True)
    link = json.loads(listed.stdout)["devices"][0]["bytes_per_second"]["alone"]["pinned"]
    driver = ctypes.CDLL("libcuda.so.1")

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        if driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(value), number, 0):
            raise OSError(f"the CUDA driver does not give attribute {number}")
        return value.value

    return Card(
        TEXELS_PER_MULTIPROCESSOR_CLOCK * attribute(MULTIPROCESSORS) * attribute(CLOCK_KHZ) * 1e3,
        2 * attribute(MEMORY_CLOCK_KHZ) * 1e3 * attribute(MEMORY_BUS_BITS) / 8,
        link["to_device"],
        link["from_device"],
    )


def measure_files(scratch: Path, files_per_core: int) -> tuple[float, float]:
    """Bytes read and written per second, with a thread on every core; the best of three tries."""
    cores = len(os.sched_getaffinity(0))
    buffers = [[bytearray(os.urandom(BUFFER_BYTES))] * (FILE_BYTES // BUFFER_BYTES) for _ in range(cores)]

    def rate(folder: str, mode: str) -> float:
        def move(core: int) -> None:
            for index in range(files_per_core):
                with open(f"{folder}/{core}-{index}", mode, buffering=0) as file:
                    (os.readv if mode == "rb" else os.writev)(file.fileno(), buffers[core])

        start_seconds = time.perf_counter()
        with all_cores() as pool:
            list(pool.map(move, range(cores)))
        return cores * files_per_core * FILE_BYTES / (time.perf_counter() - start_seconds)

    reads, writes = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            writes.append(rate(folder, "wb"))
            reads += [rate(folder, "rb"), rate(folder, "rb")]
    return max(reads), max(writes)


def shares(config: Config, ours: Timing, files: tuple[float, float], card: Card | None) -> list[list[str]]:
    """Rows of stage, limit, least time, time taken and share. A byte counts once, even if slabs overlap."""
    pixels = config["projections"]["count"] * prod(config["simulation"]["detector"])
    in_bytes, out_bytes = 2 * pixels, 4 * prod(config["volume"]["size"])

    def row(stage: str, limit: str, least_seconds: float, seconds: float) -> list[str]:
        return [stage, limit, f"{least_seconds:.3f} s", f"{seconds:.3f} s", f"{least_seconds / seconds:.0%}"]

    def moving(stage: str, through: str, count: float, rate: float, seconds: float) -> list[str]:
        return row(stage, f"{through}, {rate / 1e9:,.1f} GB/s", count / rate, seconds)

    rows = [moving("Reading", "File system", in_bytes, files[0], ours.stage_seconds("read"))]
    if card:
        kernel_seconds, peak_gups = (
            ours.stage_seconds("backproject"),
            card.texels * ours.reported("lanes") / 1e9,
        )
        least_seconds = kernel_seconds * ours.reported("gups") / peak_gups
        rows += [
            moving("Upload, over the whole run", "Link", in_bytes, card.upload_bytes, ours.seconds()),
            # Per pixel: 2 bytes in and 2 out. The padded rows stay in shared memory.
            moving("Filtering", "GPU memory", 4 * pixels, card.memory_bytes, ours.stage_seconds("filter")),
            row("Backprojection", f"Texture units, {peak_gups:,.0f} GUPS", least_seconds, kernel_seconds),
            moving("Download, over the whole run", "Link", out_bytes, card.download_bytes, ours.seconds()),
        ]
    return [*rows, moving("Writing", "File system", out_bytes, files[1], ours.stage_seconds("write"))]
