"""The program's commands as functions."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

import numpy.typing as npt

from ._arrays import Array, kind_of
from ._config import Config, FilePath, Source, config_of
from ._job import Job, Result
from ._library import Option, Role, library
from ._progress import Progress, ProgressBar
from .settings import Sections

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DLPackArray(Protocol):
    def __dlpack_device__(self) -> Any: ...


# A result is the same kind of array as the input: a tensor of PyTorch, or an array of CuPy.
Tensor = TypeVar("Tensor", bound=DLPackArray)
HostSource = Source | Sequence[FilePath] | Sequence[npt.NDArray[Any]] | npt.NDArray[Any]


def call(job: Job, function: Callable[[int], int], progress: Progress) -> Result:
    with ProgressBar(progress) as bar:
        return job.run(lambda: function(job.handle), bar)


def _reconstruct(job: int) -> int:
    # A context would keep the GPU's memory from the caller's own arrays.
    return int(library.fdk_reconstruct(None, job))


def _config_without_output(source: Source | Array, sections: Mapping[str, Any]) -> Config:
    """A config file's own output.path does not count."""
    config = config_of(source, sections)
    if config.path is not None and isinstance(output := config.sections.setdefault("output", {}), dict):
        output.setdefault("path", None)
    return config


@overload
def reconstruct(
    source: HostSource = None,
    /,
    *,
    out: npt.NDArray[Any] | None = None,
    return_result: Literal[False] = False,
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> npt.NDArray[Any]: ...
@overload
def reconstruct(
    source: Tensor,
    /,
    *,
    out: Tensor | None = None,
    return_result: Literal[False] = False,
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> Tensor: ...
@overload
def reconstruct(
    source: HostSource | DLPackArray = None,
    /,
    *,
    out: Array = None,
    return_result: Literal[True],
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> tuple[Array, Result]: ...
def reconstruct(
    source: Array = None,
    /,
    *,
    out: Array = None,
    return_result: bool = False,
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Any,
) -> Array:
    """Reconstructs a scan, and returns the volume as an array (z, y, x) of attenuation in 1/mm.

    `source` is a scanner file, a config as a file or a dict, or an array of projections (view, row, column).
    They are taken for detector counts unless `projections={"values": ...}` says otherwise. The volume is the
    same kind of array as they are, and on the same device. No file is written unless the call gives an
    `output` with a path, which `overwrite` lets replace another.

    Further keyword arguments are a config's sections; see `fdkrecon.settings`. The `flats` and `darks` of
    `projections` may be arrays.

    `out` receives the volume, and may be a numpy.memmap. With `return_result`, the result is a pair: the
    volume, and a dict with its voxel size, the geometry that was used, and the findings.
    """
    options = Option.OVERWRITE if overwrite else Option.NONE
    job = Job(_config_without_output(source, sections), options, returns_arrays=True, out=out)
    result = call(job, _reconstruct, progress)
    volume = job.results[Role.VOLUME]
    kind_of(volume).mark_written(volume)
    return (volume, result) if return_result else volume


def run(
    source: HostSource | DLPackArray = None,
    /,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> Result:
    """Reconstructs into files as the command does, and returns what it prints with --json.

    The volume need not fit in memory. `overwrite`, `resume` and `watch` are the command's options of these
    names. `watch` is True, or that section of the config.
    """
    keywords: dict[str, Any] = dict(sections)
    watch = keywords.get("watch") not in (None, False)
    if isinstance(keywords.get("watch"), bool):
        del keywords["watch"]
    switches = {Option.OVERWRITE: overwrite, Option.RESUME: resume, Option.WATCH: watch}
    options = Option(sum(option for option, is_on in switches.items() if is_on))
    return call(Job(config_of(source, keywords), options), _reconstruct, progress)


def align(
    source: HostSource | DLPackArray = None, /, *, progress: Progress = None, **sections: Unpack[Sections]
) -> Result:
    """Measures `axis_offset_px`, `axis_tilt_deg` and `direction`, each with `confident` and `uncertainty`.

    It takes a scan as reconstruct() does.
    """
    return call(Job(config_of(source, sections)), library.fdk_align, progress)


def check(
    source: HostSource | DLPackArray = None, /, *, progress: Progress = None, **sections: Unpack[Sections]
) -> Result:
    """Does all that reconstruct() would do before it computes the volume, with the same warnings and errors.

    Returns the geometry and the volume that it would use, the findings, and the memory and time needed.
    """
    return call(
        Job(_config_without_output(source, sections), returns_arrays=True), library.fdk_check, progress
    )


@overload
def simulate(
    source: Source = None,
    /,
    *,
    return_truth: Literal[False] = False,
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> npt.NDArray[Any]: ...
@overload
def simulate(
    source: Source = None,
    /,
    *,
    return_truth: Literal[True],
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Unpack[Sections],
) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]: ...
def simulate(
    source: Source = None,
    /,
    *,
    return_truth: bool = False,
    overwrite: bool = False,
    progress: Progress = None,
    **sections: Any,
) -> Array:
    """Returns the exact projections (view, row, column) of a phantom, which the same sections reconstruct.

    It needs `geometry`, the `count` of `projections`, and the `detector` of `simulation`. Any files that the
    config names are written too, as by the command; `overwrite` lets them be replaced.

    With `return_truth`, the result is a pair: the projections, and the phantom on the volume's grid.
    """
    options = (Option.OVERWRITE if overwrite else Option.NONE) | (
        Option.GROUND_TRUTH if return_truth else Option.NONE
    )
    job = Job(config_of(source, sections), options, returns_arrays=True)
    call(job, library.fdk_simulate, progress)
    projections = job.results[Role.PROJECTIONS]
    return (projections, job.results[Role.VOLUME]) if return_truth else projections


def validate(source: Source = None, /, *, progress: Progress = None, **sections: Unpack[Sections]) -> Result:
    """Simulates a phantom's scan, reconstructs it, and returns the `figures` of its image quality.

    If one misses its limit, an Error is raised whose `result` has them all. The files are temporary unless
    the call gives an `output` with a path.
    """
    config = config_of(source, sections)
    with tempfile.TemporaryDirectory(prefix="fdkrecon-") as folder:
        if isinstance(output := config.sections.get("output") or {}, dict) and not output.get("path"):
            config.sections["output"] = {
                **output,
                "path": os.path.join(folder, "volume.tif"),
                "report": False,
            }
        projections = config.sections.setdefault("projections", {})
        if config.path is None and "scanner" not in config.sections and isinstance(projections, dict):
            projections.setdefault("files", os.path.join(folder, "view_*.tif"))
        return call(Job(config), library.fdk_validate, progress)
