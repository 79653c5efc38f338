"""The kinds of array that go in and come out: numpy's, PyTorch's and CuPy's.

Neither of the last two is imported here. Their arrays can only exist if the caller has done that.
"""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from . import _dlpack
from ._errors import Error
from ._library import HOST, TYPES, FdkArray, library

Array = Any

# Asking for the available memory reads several files, which would slow small calls down.
_LEAST_CHECKED_BYTES = 64 << 20
_LEAST_THREADED_BYTES = 64 << 20


class Description(NamedTuple):
    array: FdkArray
    owner: object  # keeps the memory alive


class Numpy:
    """Also stands for whatever numpy can convert, and for other libraries' arrays on a GPU."""

    def readable(self, array: Array) -> Array:
        """The same values, of a type that libfdkrecon reads. It copies only for an unusual type."""
        if _dlpack.is_on_gpu(array):
            return array
        if _is_instance(array, "numpy.ma", "MaskedArray") and array.mask.any():
            raise ValueError("it has masked values; choose what they stand for with its filled()")
        array = np.asarray(array)
        if array.dtype.kind not in "buif":
            raise TypeError(f"its type is {array.dtype}, but it must hold real numbers")
        if array.dtype.kind == "b":
            return array.view(np.uint8)
        return array if array.dtype.name in TYPES else array.astype(np.float32)

    def packed(self, array: Array, types: tuple[str, ...]) -> Array:
        """On a GPU: a contiguous array of one of these types, or else of float32.

        Any other would pass through the host. Arrays on the host are returned as they are.
        """
        return array

    def is_packed(self, array: Array) -> bool:
        return True

    def empty(self, shape: tuple[int, ...], type_name: str, like: Array) -> Array:
        _check_host_memory(shape, type_name)
        return np.empty(shape, type_name)

    def assign(self, target: Array, values: Array) -> None:
        """Returns once the target is written."""
        target[...] = values

    def address_range(self, array: Array) -> range:
        return (
            _address_range(array.ctypes.data, array.shape, array.strides, array.itemsize)
            if isinstance(array, np.ndarray)
            else range(0)
        )

    def mark_written(self, array: Array) -> None:
        """For an array of the caller's that the library has written into."""

    def describe(self, array: Array) -> Description:
        if not isinstance(array, np.ndarray):
            return Description(*_dlpack.describe(array))
        if array.dtype.name not in TYPES:
            raise TypeError(f"its type is {array.dtype}")
        # numpy's own DLPack export would refuse read-only arrays, and those of the other byte order.
        type_index, is_swapped = TYPES.index(array.dtype.name), not array.dtype.isnative
        return Description(
            FdkArray(array.ctypes.data, type_index, HOST, None, array.shape, array.strides, is_swapped), array
        )


class Torch(Numpy):
    def readable(self, array: Array) -> Array:
        if array.is_complex():
            raise TypeError(f"its type is {array.dtype}, but it must hold real numbers")
        if array.device.type not in ("cpu", "cuda"):
            raise TypeError(f"it is on {array.device}; move it to the CPU or to an NVIDIA GPU")
        if array.layout != sys.modules["torch"].strided:
            raise TypeError("it is sparse; convert it with to_dense()")
        array = array.detach().resolve_neg()
        return array if self._type_name(array) in TYPES else array.float()

    def packed(self, array: Array, types: tuple[str, ...]) -> Array:
        if not array.is_cuda:
            return array
        return (array if self._type_name(array) in types else array.float()).contiguous()

    def is_packed(self, array: Array) -> bool:
        return not array.is_cuda or bool(array.is_contiguous())

    def empty(self, shape: tuple[int, ...], type_name: str, like: Array) -> Array:
        torch = sys.modules["torch"]
        if not hasattr(torch, type_name):
            raise TypeError(f"this version of PyTorch has no {type_name}")
        if not like.is_cuda:
            _check_host_memory(shape, type_name)
        return torch.empty(shape, dtype=getattr(torch, type_name), device=like.device)

    def assign(self, target: Array, values: Array) -> None:
        target[...] = values
        if target.is_cuda:
            sys.modules["torch"].cuda.current_stream(target.device).synchronize()

    def address_range(self, array: Array) -> range:
        item_bytes = array.element_size()
        return _address_range(
            array.data_ptr(), array.shape, [step * item_bytes for step in array.stride()], item_bytes
        )

    def mark_written(self, array: Array) -> None:
        # Any write raises a tensor's version, by which autograd notices that a saved tensor has changed.
        array[:0].zero_()

    def describe(self, array: Array) -> Description:
        # The stream that DLPack waits for is the current one of the current device.
        with sys.modules["torch"].cuda.device(array.device) if array.is_cuda else contextlib.nullcontext():
            return Description(*_dlpack.describe(array))

    @staticmethod
    def _type_name(array: Array) -> str:
        return str(array.dtype).removeprefix("torch.")


class Cupy(Numpy):
    def readable(self, array: Array) -> Array:
        if array.dtype.kind not in "buif":
            raise TypeError(f"its type is {array.dtype}, but it must hold real numbers")
        return array

    def packed(self, array: Array, types: tuple[str, ...]) -> Array:
        with array.device:
            return array.astype(
                array.dtype if array.dtype.name in types else "float32", order="C", copy=False
            )

    def is_packed(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Array) -> Array:
        with like.device:
            return sys.modules["cupy"].empty(shape, type_name)

    def assign(self, target: Array, values: Array) -> None:
        with target.device:
            target[...] = values
            sys.modules["cupy"].cuda.get_current_stream().synchronize()

    def address_range(self, array: Array) -> range:
        return _address_range(array.data.ptr, array.shape, array.strides, array.itemsize)

    def describe(self, array: Array) -> Description:
        with array.device:
            return Description(*_dlpack.describe(array))


def _address_range(address: int, shape: Sequence[int], stride_bytes: Sequence[int], item_bytes: int) -> range:
    reaches = [(count - 1) * stride for count, stride in zip(shape, stride_bytes, strict=True)]
    return range(
        address + sum(min(reach, 0) for reach in reaches),
        address + sum(max(reach, 0) for reach in reaches) + item_bytes,
    )


def may_overlap(one: Array, other: Array) -> bool:
    a, b = (kind_of(array).address_range(array) for array in (one, other))
    return max(a.start, b.start) < min(a.stop, b.stop)


def is_finite(array: Array) -> bool:
    """It takes one pass and no memory, unless the sum overflows."""
    # numpy sums on one core, which would take longer than the backprojection.
    if isinstance(array, np.ndarray) and array.ndim == 3 and array.nbytes > _LEAST_THREADED_BYTES:
        with ThreadPoolExecutor() as threads:
            return all(threads.map(is_finite, array))
    with (
        np.errstate(all="ignore"),
        array.device if isinstance(kind_of(array), Cupy) else contextlib.nullcontext(),
    ):
        return math.isfinite(array.sum()) or (math.isfinite(array.min()) and math.isfinite(array.max()))


def _check_host_memory(shape: tuple[int, ...], type_name: str) -> None:
    """Linux would grant the memory, and end the process once it is filled."""
    needed_bytes = math.prod(shape) * np.dtype(type_name).itemsize
    if needed_bytes > _LEAST_CHECKED_BYTES and needed_bytes > (free_bytes := library.fdk_available_memory()):
        raise MemoryError(
            f"{shape} {type_name} takes {needed_bytes / 2**30:.1f} GiB, but only {free_bytes / 2**30:.1f} "
            "GiB of main memory is free. Give a numpy.memmap as `out`, or write a file with fdkrecon.run()"
        )


def _is_instance(array: Array, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def kind_of(array: Array) -> Numpy:
    if _is_instance(array, "torch", "Tensor"):
        return Torch()
    return Cupy() if _is_instance(array, "cupy", "ndarray") else Numpy()


def wants_gradient(array: Array) -> bool:
    """In the backward or the forward mode."""
    if not _is_instance(array, "torch", "Tensor"):
        return False
    torch = sys.modules["torch"]
    has_tangent = torch.autograd.forward_ad.unpack_dual(array).tangent is not None
    return has_tangent or (array.requires_grad and torch.is_grad_enabled())


@contextlib.contextmanager
def failures_of(name: str) -> Iterator[None]:
    """Turns what the array libraries raise into an Error. PyTorch reports a full GPU as a RuntimeError."""
    try:
        yield
    except (BufferError, MemoryError, RuntimeError, TypeError, ValueError) as failure:
        raise Error(f"{name}: {failure}") from failure


def check_writable(out: Array) -> None:
    if type(kind_of(out)) is Numpy and not isinstance(out, np.ndarray):
        raise Error(f"out: it is a {type(out).__name__}, but must be an array of numpy, CuPy or PyTorch")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise Error("out: it is read-only")
    if getattr(out, "requires_grad", False):
        raise Error("out: it must not require a gradient")


def describe_images(array: Array, name: str, axes: str, may_be_one_image: bool) -> Description:
    """For an input of a reconstruction. `axes` names those that it must have."""
    if wants_gradient(array):
        raise Error(f"{name}: only a Projector carries gradients. Use its fbp(), or detach() the tensor")
    kind = kind_of(array)
    with failures_of(name):
        array = kind.readable(array)
        array = array[None] if may_be_one_image and array.ndim == 2 else array
        if array.ndim != 3:
            raise ValueError(f"its shape is {tuple(array.shape)}, but it must have the axes {axes}")
        return kind.describe(kind.packed(array, ("float32", "uint16", "uint8")))


def describe_volume_out(out: Array) -> Description:
    check_writable(out)
    with failures_of("out"):
        if out.ndim != 3:
            raise ValueError(f"its shape is {tuple(out.shape)}, but it must have the axes (z, y, x)")
        return kind_of(out).describe(out)
