"""Times a peer on job B from arrays to arrays, and prints each row of the table as a line of JSON.

Usage: peer_arrays.py leap|astra FOLDER SHRINK RUNS WARM_UPS

The peer's results are allocated beforehand, so unlike fdkrecon's times, these exclude the allocation.
"""

import ctypes
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import phantom
import projector
import scans
from peers import open_astra, open_leap
from projector import Array

Operation = Callable[[Array, Array], object]  # of the projections and the volume


@dataclass
class Peer:
    forward: Operation
    back: Operation
    fdk: Operation
    axes: tuple[int, int, int]  # of its projections, which this permutation makes (view, row, column)


def leap_peer(folder: Path, config: scans.Config) -> Peer:
    leap = open_leap(folder, config)
    leap.set_model()

    # Its Python layer takes arrays on the GPU only from PyTorch, so its C functions are called.
    def operation(function: Any) -> Operation:
        def call(*arrays: Array) -> None:
            is_on_host = isinstance(arrays[0], np.ndarray)
            addresses = [array.ctypes.data if is_on_host else array.data.ptr for array in arrays]
            function(*map(ctypes.c_void_p, addresses), ctypes.c_bool(is_on_host))

        return call

    library = leap.libprojectors
    return Peer(operation(library.project), operation(library.backproject), operation(library.FBP), (0, 1, 2))


def astra_peer(folder: Path, config: scans.Config) -> Peer:
    sys.path.insert(0, str(folder))
    astra, cone, grid = open_astra(config)
    direct, model = (
        importlib.import_module("astra.experimental"),
        astra.create_projector("cuda3d", cone, grid),
    )

    def fdk(pixels: Array, voxels: Array) -> None:
        settings = astra.astra_dict("FDK_CUDA")
        settings["ProjectionDataId"] = astra.data3d.link("-sino", cone, pixels)
        settings["ReconstructionDataId"] = astra.data3d.link("-vol", grid, voxels)
        astra.algorithm.run(astra.algorithm.create(settings))

    return Peer(
        lambda pixels, voxels: direct.direct_FP3D(model, voxels, pixels),
        lambda pixels, voxels: direct.direct_BP3D(model, voxels, pixels),
        fdk,
        (1, 0, 2),
    )


def main(name: str, folder: Path, shrink: int, runs: int, warm_ups: int) -> None:
    cupy, config = importlib.import_module("cupy"), scans.job("b", shrink)
    peer = {"leap": leap_peer, "astra": astra_peer}[name](folder, config)
    head = cupy.empty(config["volume"]["size"][::-1], cupy.float32)
    projector.fill_with_phantom(head, config["volume"]["voxel_mm"], cupy)
    pixels = cupy.zeros([projector.projections_shape(config)[axis] for axis in peer.axes], cupy.float32)

    def seconds(operation: Operation, given: Array, voxels: Array) -> float:
        times = []
        for _ in range(warm_ups + runs):
            # FDK may filter its projections in place.
            copy = given.copy() if operation is peer.fdk else given
            cupy.cuda.runtime.deviceSynchronize()
            start_seconds = time.perf_counter()
            operation(copy, voxels)
            cupy.cuda.runtime.deviceSynchronize()
            times.append(time.perf_counter() - start_seconds)
        return statistics.median(times[warm_ups:])

    def print_row(operation: str, taken: float, check: str) -> None:
        row = projector.Measurement(scans.title_of(config), f"{name.upper()}: {operation}", taken, check)
        print(json.dumps(row.cells()), flush=True)

    forward_seconds = seconds(peer.forward, pixels, head)
    check = projector.check_projections(pixels.transpose(peer.axes)[:, ::-1], config, cupy)
    print_row("forward, on the GPU", forward_seconds, check)
    back_seconds = seconds(peer.back, pixels, cupy.empty_like(head))
    print_row("forward, then back, on the GPU", forward_seconds + back_seconds, "")
    for place, given, voxels in ("on the GPU", pixels, head), ("numpy", pixels.get(), head.get()):
        taken = seconds(peer.fdk, given, voxels)
        error = phantom.check(cupy.asnumpy(voxels).__getitem__, config["volume"])
        print_row(f"FDK, {place}", taken, f"{error:.2%} error")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
