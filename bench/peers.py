"""Sets LEAP and ASTRA up for one of the benchmark jobs. In both, the row index increases with z."""

import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

Config = dict[str, Any]


def open_leap(folder: Path, config: Config) -> Any:
    # Hide torch: LEAP imports it if it is installed, which would add seconds to its time.
    sys.modules["torch"] = None  # type: ignore[assignment]
    sys.path[:0] = [str(folder), *map(str, folder.glob("lib/python*/site-packages"))]
    import leapctype

    # LEAP looks for its library under the interpreter's prefix.
    sys.prefix = str(folder)
    leap = leapctype.tomographicModels()
    geometry, volume = config["geometry"], config["volume"]
    views, (columns, rows) = config["projections"]["count"], config["simulation"]["detector"]
    leap.set_conebeam(
        views,
        rows,
        columns,
        geometry["pixel_mm"],
        geometry["pixel_mm"],
        (rows - 1) / 2,
        (columns - 1) / 2,
        np.linspace(0, 360, views, endpoint=False, dtype=np.float32),
        geometry["source_to_axis_mm"],
        geometry["source_to_detector_mm"],
    )
    leap.set_volume(*volume["size"], volume["voxel_mm"], volume["voxel_mm"])
    leap.set_projector("VD")
    leap.set_rampFilter(12)
    return leap


def open_astra(config: Config) -> tuple[Any, Any, Any]:
    """Gives the module, the projections' geometry and the volume's."""
    # Stub out astra.optomo: it is not needed, and would add SciPy's import to ASTRA's time.
    unused = sys.modules["astra.optomo"] = types.ModuleType("astra.optomo")
    vars(unused)["OpTomo"] = None
    import astra

    geometry, volume = config["geometry"], config["volume"]
    columns, rows = config["simulation"]["detector"]
    cone = astra.create_proj_geom(
        "cone",
        geometry["pixel_mm"],
        geometry["pixel_mm"],
        rows,
        columns,
        np.linspace(0, 2 * np.pi, config["projections"]["count"], endpoint=False),
        geometry["source_to_axis_mm"],
        geometry["source_to_detector_mm"] - geometry["source_to_axis_mm"],
    )
    x, y, z = volume["size"]
    bounds_mm = [side * size * volume["voxel_mm"] / 2 for size in (x, y, z) for side in (-1, 1)]
    return astra, cone, astra.create_vol_geom(y, x, z, *bounds_mm)
