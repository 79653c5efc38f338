"""libfdkrecon, as fdkrecon.h declares it. ctypes releases the GIL during each call."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_uint, c_uint64, c_void_p
from enum import IntEnum, IntFlag
from importlib.resources import files

OK = 0
HOST = -1

# In the order of fdk_type.
TYPES = (
    "float32",
    "uint8",
    "uint16",
    "int16",
    "int8",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float64",
)


class Role(IntEnum):
    PROJECTIONS = 0
    FLATS = 1
    DARKS = 2
    VOLUME = 3


class Option(IntFlag):
    NONE = 0
    OVERWRITE = 1 << 0
    RESUME = 1 << 1
    WATCH = 1 << 2
    VERBOSE = 1 << 3
    EXACT_ADJOINT = 1 << 6
    GROUND_TRUTH = 1 << 7
    LINE_INTEGRALS = 1 << 8


class Message(IntEnum):
    DETAIL = 0
    NOTE = 1
    WARNING = 2
    STATUS = 3


class FdkArray(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("device", c_int),
        ("stream", c_void_p),
        ("shape", c_int64 * 3),
        ("stride_bytes", c_int64 * 3),
        ("is_byte_swapped", c_int),
    )


MessageCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
AllocateCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, POINTER(FdkArray))


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("user", c_void_p),
        ("message", MessageCallback),
        ("progress", c_void_p),
        ("should_cancel", c_void_p),
        ("allocate", AllocateCallback),
    )


library = ctypes.CDLL(str(files("fdkrecon") / "libfdkrecon.so"))


def _declare(names: str, result: type | None, *arguments: type) -> None:
    for name in names.split():
        function = getattr(library, f"fdk_{name}")
        function.restype, function.argtypes = result, arguments


_declare("version", c_char_p)
_declare("available_memory", c_uint64)
_declare("job_create", c_void_p)
_declare("job_destroy projector_destroy", None, c_void_p)
_declare("job_set_config_file job_add_setting", None, c_void_p, c_char_p)
_declare("job_set_config_text", None, c_void_p, c_char_p, c_char_p)
_declare("job_set_array", None, c_void_p, c_int, POINTER(FdkArray))
_declare("job_set_options", None, c_void_p, c_uint)
_declare("job_set_callbacks", None, c_void_p, POINTER(Callbacks))
_declare("job_set_cancelled", None, c_void_p, c_int)
_declare("job_progress", c_char_p, c_void_p, POINTER(c_double))
_declare("job_error job_result", c_char_p, c_void_p)
_declare("reconstruct", c_int, c_void_p, c_void_p)
_declare("align check simulate validate read_scan", c_int, c_void_p)
_declare("read_volume", c_int, c_void_p, c_char_p)
_declare("projector_create", c_int, c_void_p, c_int64, c_int64, c_int64, POINTER(c_void_p))
_declare("forward adjoint fbp fbp_adjoint", c_int, c_void_p, POINTER(FdkArray), POINTER(FdkArray))

VERSION: str = library.fdk_version().decode()
