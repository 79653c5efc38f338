"""Reads scans and volumes into arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import numpy.typing as npt

from ._commands import call
from ._config import Config, FilePath, Source, config_of, encode_path
from ._job import Job, Result
from ._library import Option, Role, library
from ._progress import Progress
from .settings import Sections

if TYPE_CHECKING:
    from typing_extensions import Unpack

Volume = npt.NDArray[np.float32]


@dataclass(eq=False)
class Scan:
    """A scan in memory. `reconstruct(scan.projections, **scan.settings)` gives its volume."""

    __module__ = "fdkrecon"

    projections: npt.NDArray[Any]
    flats: npt.NDArray[Any] | None
    darks: npt.NDArray[Any] | None
    # A config's sections, with the alignment that was measured, and with the flats and the darks.
    settings: dict[str, Any] = field(repr=False)


def read_scan(
    source: Source = None,
    /,
    *,
    corrected: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> Scan:
    """Reads the images of a scanner file or a config, as they are stored: (image, row, column).

    With `corrected`, the projections are line integrals instead: turned, cropped, binned and corrected as
    for a reconstruction. The geometry then has a pose for each, as a Projector takes it.

    The scan is aligned and checked, but its faults only draw warnings.
    """
    config = config_of(source, sections)
    job = Job(config, Option.LINE_INTEGRALS if corrected else Option.NONE, returns_arrays=True)
    settings = call(job, library.fdk_read_scan, progress)["settings"]
    flats, darks = job.results.get(Role.FLATS), job.results.get(Role.DARKS)
    settings["projections"] |= {
        key: images for key, images in (("flats", flats), ("darks", darks)) if images is not None
    }
    return Scan(job.results[Role.PROJECTIONS], flats, darks, settings)


@overload
def read_volume(
    path: FilePath,
    /,
    *,
    out: Volume | None = None,
    return_result: Literal[False] = False,
    progress: Progress = None,
) -> Volume: ...
@overload
def read_volume(
    path: FilePath, /, *, out: Volume | None = None, return_result: Literal[True], progress: Progress = None
) -> tuple[Volume, Result]: ...
def read_volume(
    path: FilePath, /, *, out: Volume | None = None, return_result: bool = False, progress: Progress = None
) -> Volume | tuple[Volume, Result]:
    """Reads a volume of any format that fdkrecon writes, or a stack of images, as float32 (z, y, x).

    Stored integers are scaled back to 1/mm or Hounsfield units. With `return_result`, the result is a pair:
    the array, and a dict with its `unit` and its grid, as a config's `volume` section.
    """
    encoded = encode_path(path)
    job = Job(Config(), returns_arrays=True, out=out)
    result = call(job, lambda handle: library.fdk_read_volume(handle, encoded), progress)
    volume: Volume = job.results[Role.VOLUME]
    return (volume, result) if return_result else volume
