"""Converts the geometries of ASTRA and RTK into a config's sections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt


def astra_geometry(projections: Mapping[str, Any]) -> dict[str, Any]:
    if projections["type"] == "cone_vec":
        return {"vectors": projections["Vectors"]}
    if projections["type"] != "cone":
        raise ValueError(f'its type is "{projections["type"]}", but only "cone" and "cone_vec" are supported')
    angles = np.asarray(projections["ProjectionAngles"], float)
    sine, cosine, zero = np.sin(angles), np.cos(angles), np.zeros_like(angles)
    beam = np.stack([-sine, cosine, zero], axis=1)
    vectors = [
        -projections["DistanceOriginSource"] * beam,
        projections["DistanceOriginDetector"] * beam,
        projections["DetectorSpacingX"] * np.stack([cosine, sine, zero], axis=1),
        projections["DetectorSpacingY"] * np.stack([zero, zero, zero + 1], axis=1),
    ]
    return {"vectors": np.hstack(vectors)}


def astra_volume(volume: Mapping[str, Any]) -> dict[str, Any]:
    """Without a window, ASTRA's voxels are one unit wide and centred on the origin.

    create_vol_geom() puts the window under "option", and get_geometry() under "options".
    """
    size = np.array([volume["GridColCount"], volume["GridRowCount"], volume["GridSliceCount"]])
    window = volume.get("option") or volume.get("options") or {}
    low, high = (
        np.array(
            [
                window.get(f"Window{end}{axis}", sign * count / 2)
                for axis, count in zip("XYZ", size, strict=True)
            ]
        )
        for end, sign in (("Min", -1), ("Max", 1))
    )
    return {"size": size, "voxel_mm": (high - low) / size, "center_mm": (low + high) / 2}


# RTK turns about its y axis, and fdkrecon about z, so the two axes change places. That mirrors the scanner
# together with the volume, which changes no line integral; and the arrays need only a transpose.
_RTK_AXES = [0, 2, 1]


def _first_center(
    axes: int, size: Sequence[int], spacing: Sequence[float], origin: Sequence[float] | None
) -> npt.NDArray[Any]:
    """An ITK image's origin is the centre of its first pixel. None centres the image."""
    if any(len(numbers) != axes for numbers in (size, spacing, size if origin is None else origin)):
        raise ValueError("the detector's size, spacing and origin must be (u, v), and the volume's (x, y, z)")
    return (
        np.asarray(origin, float) if origin is not None else (1 - np.asarray(size)) * np.asarray(spacing) / 2
    )


def rtk_geometry(
    matrices: npt.ArrayLike, size: Sequence[int], spacing: Sequence[float], origin: Sequence[float] | None
) -> dict[str, Any]:
    """RTK's matrices give millimetres on the detector, and fdkrecon's give pixels."""
    stack = np.asarray(matrices, float)
    if stack.shape[1:] != (3, 4):
        raise ValueError(f"the shape of the matrices is {stack.shape}, but must be (views, 3, 4)")
    u, v = _first_center(2, size, spacing, origin)
    to_pixels = np.array([[1, 0, -u], [0, 1, -v], [0, 0, 1]]) / np.c_[[*spacing, 1]]
    return {"matrices": to_pixels @ stack[:, :, [*_RTK_AXES, 3]], "pixel_mm": spacing}


def rtk_volume(
    size: Sequence[int], spacing: Sequence[float], origin: Sequence[float] | None
) -> dict[str, Any]:
    center = _first_center(3, size, spacing, origin) + (np.asarray(size) - 1) * np.asarray(spacing) / 2
    parts = {"size": size, "voxel_mm": spacing, "center_mm": center}
    return {key: np.asarray(values)[_RTK_AXES] for key, values in parts.items()}
