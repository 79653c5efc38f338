"""Describes another library's array from its DLPack capsule, without copying it."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from ._library import HOST, TYPES, FdkArray

# DLDeviceType: main memory, plain and pinned; and CUDA's device memory and its managed memory.
_HOST_DEVICE_TYPES = (1, 3)
GPU_DEVICE_TYPES = (2, 13)

# DLDataTypeCode.
_KINDS = {0: "int", 1: "uint", 2: "float"}

# The array's owner makes this stream wait for its current one, and libfdkrecon waits for this one.
_LEGACY_DEFAULT_STREAM = 1


class _Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_tensor_of = ctypes.PYFUNCTYPE(POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in GPU_DEVICE_TYPES


def describe(array: Any) -> tuple[FdkArray, object]:
    """For an array with three axes. The description holds for as long as the capsule beside it lives."""
    capsule = array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM) if is_on_gpu(array) else array.__dlpack__()
    tensor = _tensor_of(capsule, b"dltensor").contents
    type_name = f"{_KINDS.get(tensor.code)}{tensor.bits}"
    if type_name not in TYPES:
        raise TypeError(f"its type is {array.dtype}; convert it to float32")
    if tensor.device_type not in _HOST_DEVICE_TYPES + GPU_DEVICE_TYPES:
        raise TypeError("it is neither in main memory nor on an NVIDIA GPU")
    shape = tensor.shape[:3]
    steps = tensor.strides[:3] if tensor.strides else (shape[1] * shape[2], shape[2], 1)
    description = FdkArray(
        data=(tensor.data or 0) + tensor.byte_offset,
        type=TYPES.index(type_name),
        device=tensor.device_id if tensor.device_type in GPU_DEVICE_TYPES else HOST,
        shape=tuple(shape),
        stride_bytes=tuple(step * tensor.bits // 8 for step in steps),
    )
    return description, capsule
