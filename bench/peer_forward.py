"""Times a peer's forward projection of job B, with both arrays on the GPU, and prints a row's cells as JSON.

Usage: peer_forward.py leap|astra FOLDER SHRINK RUNS WARM_UPS
"""

import ctypes
import importlib
import json
import sys
from pathlib import Path

import projector
import scans
from peers import open_astra, open_leap


def main(peer: str, folder: Path, shrink: int, runs: int, warm_ups: int) -> None:
    cupy, config = importlib.import_module("cupy"), scans.job("b", shrink)
    voxels = cupy.empty(config["volume"]["size"][::-1], cupy.float32)
    projector.fill_with_phantom(voxels, config["volume"]["voxel_mm"], cupy)
    views, rows, columns = projector.projections_shape(config)
    if peer == "leap":
        leap, pixels = open_leap(folder, config), cupy.zeros((views, rows, columns), cupy.float32)
        # Its Python layer takes arrays on the GPU only from PyTorch.
        leap.set_model()
        project = leap.libprojectors.project
        arguments = ctypes.c_void_p(pixels.data.ptr), ctypes.c_void_p(voxels.data.ptr), ctypes.c_bool(False)
    else:
        sys.path.insert(0, str(folder))
        astra, cone, grid = open_astra(config)
        sinograms = cupy.zeros((rows, views, columns), cupy.float32)
        pixels = sinograms.transpose(1, 0, 2)
        project = importlib.import_module("astra.experimental").direct_FP3D
        arguments = astra.create_projector("cuda3d", cone, grid), voxels, sinograms

    def work() -> None:
        project(*arguments)
        cupy.cuda.runtime.deviceSynchronize()

    cupy.cuda.runtime.deviceSynchronize()
    seconds = projector.median_seconds(work, runs, warm_ups)
    check = projector.check_projections(pixels[:, ::-1], config, cupy)
    print(
        json.dumps(
            projector.Measurement("Symmetric", f"{peer.upper()}'s forward, phantom", seconds, check).cells()
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
