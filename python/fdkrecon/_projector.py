"""The forward projector, its adjoint and filtered backprojection, as linear operators on arrays."""

from __future__ import annotations

import copy
import functools
import importlib
import math
import operator
import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import numpy.typing as npt

from . import _arrays, _peers
from ._arrays import Array
from ._commands import Tensor
from ._config import Config, config_of
from ._errors import Error
from ._job import Job
from ._library import Option, library
from ._progress import Progress, ProgressBar
from .settings import Sections

if TYPE_CHECKING:
    from typing_extensions import Unpack

Floats = npt.NDArray[np.float32]
Shape = tuple[int, int, int]

_VOLUME, _PROJECTIONS = "the volume", "the projections"

# For each function of the library: what it takes, what it gives, and its transpose.
_STEPS = {
    "forward": (_VOLUME, _PROJECTIONS, "adjoint"),
    "adjoint": (_PROJECTIONS, _VOLUME, "forward"),
    "fbp": (_PROJECTIONS, _VOLUME, "fbp_adjoint"),
    "fbp_adjoint": (_VOLUME, _PROJECTIONS, "fbp"),
}

# Larger counts would wrap around on their way into C. The library's own limits are far lower.
_MOST_COUNT = 2**31


def _listed_views(geometry: Any) -> int | None:
    lists = (geometry.get(key) for key in ("vectors", "matrices", "angles_deg") if isinstance(geometry, dict))
    return next((len(entries) for entries in lists if isinstance(entries, list)), None)


def _projections_shape(views: Any, detector: Any) -> Shape:
    try:
        columns, rows = detector
        shape = operator.index(views), operator.index(rows), operator.index(columns)
        if all(0 < count < _MOST_COUNT for count in shape):
            return shape
    except (TypeError, ValueError):
        pass
    raise Error(
        f"found views={views!r} and detector={detector!r}; expected the number of projections, and "
        "(columns, rows), all whole numbers above 0"
    )


def _check_sections(config: Config) -> None:
    """Refuses what would be ignored. `truncation` and `cone` pass, since the settings of a Scan have them."""
    corrections = config.sections.get("corrections")
    if config.arrays or (
        isinstance(corrections, dict)
        and any(corrections[key] for key in corrections.keys() - {"truncation", "cone"})
    ):
        raise Error("a Projector works on line integrals, and takes neither flats, darks nor corrections")
    if config.sections.get("output"):
        raise Error("a Projector returns float32 arrays in 1/mm, and takes no `output`")


class Projector:
    """The linear map A from a volume to its line integrals, for any poses.

        A = fdkrecon.Projector(geometry={...}, views=360, detector=(columns, rows), volume={...})
        y = A.forward(x)
        x = A.adjoint(y)
        x = A.fbp(y)

    `views` may be left out if the geometry lists its angles or poses. With `exact`, adjoint() is the
    transpose of forward() to rounding, and both are slower. Other keyword arguments are a config's sections.

    Arrays may have leading axes, for a batch. A result is float32, of the input's kind and on its device.
    PyTorch's tensors carry gradients. Threads may share a projector, and then take turns.
    """

    __module__ = "fdkrecon"

    def __init__(
        self,
        *,
        detector: Sequence[int],
        views: int | None = None,
        exact: bool = False,
        progress: Progress = None,
        **sections: Unpack[Sections],
    ) -> None:
        self._config = config_of(None, sections)
        _check_sections(self._config)
        views = _listed_views(self._config.sections.get("geometry")) if views is None else views
        self._shape = _projections_shape(views, detector)
        self._options = Option.EXACT_ADJOINT if exact else Option.NONE
        self._progress = progress
        # The side whose first two axes the caller has in the other order.
        self._transposed: str | None = None
        self._locks: dict[int, threading.RLock] = {}
        self._job: Job | None = None
        self._volume: dict[str, Any] = {}
        self._open()

    @classmethod
    def from_astra(
        cls, projection_geometry: Mapping[str, Any], volume_geometry: Mapping[str, Any], **options: Any
    ) -> Projector:
        """Takes ASTRA's geometries of type "cone" or "cone_vec", and then arrays in ASTRA's order.

        Projections are (row, view, column), and a volume is (z, y, x). `options` are as for Projector().
        """
        try:
            with _arrays.failures_of("ASTRA's geometry"):
                geometry, volume = (
                    _peers.astra_geometry(projection_geometry),
                    _peers.astra_volume(volume_geometry),
                )
                detector = projection_geometry["DetectorColCount"], projection_geometry["DetectorRowCount"]
        except KeyError as key:
            raise Error(
                f"ASTRA's geometry has no {key}; give a 3D projection geometry, then a 3D volume geometry"
            ) from key
        return cls._of_peer(geometry, volume, detector, _PROJECTIONS, options)

    @classmethod
    def from_rtk(
        cls,
        matrices: npt.ArrayLike,
        *,
        detector_size: Sequence[int],
        detector_spacing: Sequence[float],
        detector_origin: Sequence[float] | None = None,
        volume_size: Sequence[int],
        volume_spacing: Sequence[float],
        volume_origin: Sequence[float] | None = None,
        **options: Any,
    ) -> Projector:
        """Takes RTK's matrices (view, 3, 4), and then arrays as itk.array_from_image() gives them.

        Sizes, spacings and origins are those of the ITK images: (u, v) and (x, y, z). Without an origin, an
        image is centred. `options` are as for Projector().
        """
        with _arrays.failures_of("RTK's geometry"):
            geometry = _peers.rtk_geometry(matrices, detector_size, detector_spacing, detector_origin)
            volume = _peers.rtk_volume(volume_size, volume_spacing, volume_origin)
        return cls._of_peer(geometry, volume, detector_size, _VOLUME, options)

    @classmethod
    def _of_peer(
        cls,
        geometry: dict[str, Any],
        volume: dict[str, Any],
        detector: Sequence[int],
        transposed: str,
        options: dict[str, Any],
    ) -> Projector:
        if "geometry" in options or "detector" in options:
            raise Error("the other program's geometry stands for `geometry` and `detector`; leave those out")
        volume = {**volume, **(options.pop("volume", None) or {})}
        projector = cls(geometry=geometry, volume=volume, detector=detector, **options)
        projector._transposed = transposed
        return projector

    @property
    def volume(self) -> dict[str, Any]:
        """The grid, as a config's section: its `size`, `voxel_mm` and `center_mm`."""
        return copy.deepcopy(self._volume)

    @property
    def volume_shape(self) -> Shape:
        """(z, y, x)"""
        x, y, z = self._volume["size"]
        return (y, z, x) if self._transposed == _VOLUME else (z, y, x)

    @property
    def projections_shape(self) -> Shape:
        """(view, row, column), unless the projector is from_astra()."""
        views, rows, columns = self._shape
        return (rows, views, columns) if self._transposed == _PROJECTIONS else self._shape

    @overload
    def forward(self, volume: npt.NDArray[Any], /, *, out: Floats | None = None) -> Floats: ...
    @overload
    def forward(self, volume: Tensor, /, *, out: Tensor | None = None) -> Tensor: ...
    def forward(self, volume: Array, /, *, out: Array = None) -> Array:
        """From attenuation in 1/mm to line integrals."""
        return self._apply_with_gradient("forward", volume, out)

    __call__ = forward

    @overload
    def adjoint(self, projections: npt.NDArray[Any], /, *, out: Floats | None = None) -> Floats: ...
    @overload
    def adjoint(self, projections: Tensor, /, *, out: Tensor | None = None) -> Tensor: ...
    def adjoint(self, projections: Array, /, *, out: Array = None) -> Array:
        """Unfiltered backprojection: the transpose of forward(), or without `exact` nearly that."""
        return self._apply_with_gradient("adjoint", projections, out)

    @overload
    def fbp(self, projections: npt.NDArray[Any], /, *, out: Floats | None = None) -> Floats: ...
    @overload
    def fbp(self, projections: Tensor, /, *, out: Tensor | None = None) -> Tensor: ...
    def fbp(self, projections: Array, /, *, out: Array = None) -> Array:
        """Filtered backprojection (FDK) of line integrals from a circular scan, with the section `filter`.

        Unlike reconstruct(), it is linear: it aligns, checks and corrects nothing.
        """
        return self._apply_with_gradient("fbp", projections, out)

    def as_linear_operator(self) -> Any:
        """A scipy.sparse.linalg.LinearOperator on flattened numpy arrays. Its solvers need `exact=True`."""
        try:
            linalg = importlib.import_module("scipy.sparse.linalg")
        except ImportError as failure:
            raise Error("a LinearOperator needs SciPy; install it with `pip install scipy`") from failure
        return linalg.LinearOperator(
            (math.prod(self.projections_shape), math.prod(self.volume_shape)),
            matvec=lambda x: self.forward(np.asarray(x).reshape(self.volume_shape)).ravel(),
            rmatvec=lambda y: self.adjoint(np.asarray(y).reshape(self.projections_shape)).ravel(),
            dtype=np.float32,
        )

    def release(self) -> None:
        """Frees the threads and the GPU memory now. The next call acquires them again."""
        with self._lock():
            self._job = None

    def __repr__(self) -> str:
        return f"<fdkrecon.Projector from {self.volume_shape} to {self.projections_shape}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_job": None, "_locks": {}}

    def _lock(self) -> threading.RLock:
        """One for each process, since a forked one may inherit a lock that another thread holds."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _open(self) -> Job:
        """A forked process, such as a DataLoader's worker, needs a projector with threads of its own."""
        if self._job is None or self._job.process != os.getpid():
            job = Job(self._config, self._options)
            result = job.run(
                lambda: library.fdk_projector_create(job.handle, *self._shape, job.projector),
                ProgressBar(False),
            )
            self._job, self._volume = job, result["volume"]
        return self._job

    def _apply_with_gradient(self, step: str, array: Array, out: Array) -> Array:
        if out is not None and _arrays.wants_gradient(array):
            raise Error("out: it cannot be used with a tensor that requires a gradient")
        if out is not None or not isinstance(_arrays.kind_of(array), _arrays.Torch):
            return self._apply(step, array, out)
        from . import _torch

        return _torch.apply(
            array, functools.partial(self._apply, step), functools.partial(self._apply, _STEPS[step][2])
        )

    def _apply(self, step: str, array: Array, out: Array = None) -> Array:
        taken, given, _ = _STEPS[step]
        shapes = {_VOLUME: self.volume_shape, _PROJECTIONS: self.projections_shape}
        kind = _arrays.kind_of(array)
        with _arrays.failures_of(taken):
            array = kind.readable(array)
            if tuple(array.shape[-3:]) != shapes[taken]:
                raise ValueError(
                    f"its shape is {tuple(array.shape)}, but the projector takes {shapes[taken]}, "
                    "or a batch of those"
                )
        batch = tuple(array.shape[:-3])
        if out is None:
            with _arrays.failures_of(given):
                out = kind.empty(batch + shapes[given], "float32", array)
        else:
            _arrays.check_writable(out)
            if tuple(out.shape) != batch + shapes[given] or not str(out.dtype).endswith("float32"):
                raise Error(
                    f"out: it is {tuple(out.shape)} {out.dtype}, but must be {batch + shapes[given]} float32"
                )
            if math.prod(batch) > 1 and _arrays.may_overlap(array, out):
                raise Error(f"out: it overlaps {taken}; give it memory of its own")
            _arrays.kind_of(out).mark_written(out)
        with self._lock(), ProgressBar(self._progress, math.prod(batch)) as bar:
            for bar.index, index in enumerate(np.ndindex(batch)):
                if bar.index > 0:
                    bar.update("backprojecting" if given == _VOLUME else "projecting", 0)
                source, target = array[index], out[index]
                source = source.swapaxes(0, 1) if self._transposed == taken else source
                target = target.swapaxes(0, 1) if self._transposed == given else target
                self._apply_once(step, source, target, bar)
        return out

    def _apply_once(self, step: str, source: Array, target: Array, bar: ProgressBar) -> None:
        taken, given, _ = _STEPS[step]
        source_kind, target_kind = _arrays.kind_of(source), _arrays.kind_of(target)
        with _arrays.failures_of(taken):
            described_source = source_kind.describe(source_kind.packed(source, ("float32",)))
        with _arrays.failures_of(given):
            packed = (
                target
                if target_kind.is_packed(target)
                else target_kind.empty(tuple(target.shape), "float32", target)
            )
            described_target = target_kind.describe(packed)
        # The backprojector would take such values for 0, which hides an overflow from a training loop.
        if step in ("adjoint", "fbp") and not _arrays.is_finite(source):
            target_kind.assign(target, math.nan)
            return
        job, function = self._open(), getattr(library, f"fdk_{step}")
        job.run(lambda: function(job.projector, described_source.array, described_target.array), bar)
        if packed is not target:
            target_kind.assign(target, packed)
