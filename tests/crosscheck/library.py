"""libfdkrecon through ctypes, declared from include/fdkrecon.h."""

import ctypes as c
import json
from functools import lru_cache
from pathlib import Path

import numpy as np
import program

OK, FAILED, REFUSED, CANCELLED = range(4)
ROLES = ["projections", "flats", "darks", "volume"]
TYPES = [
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
]
OVERWRITE, RESUME, WATCH, VERBOSE, MPI_RANKS, EXACT_ADJOINT = 1, 2, 4, 8, 16, 64
DETAIL, NOTE, WARNING, STATUS = range(4)


class Array(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("type", c.c_int),
        ("device", c.c_int),
        ("stream", c.c_void_p),
        ("shape", c.c_int64 * 3),
        ("stride_bytes", c.c_int64 * 3),
        ("is_byte_swapped", c.c_int),
    )


CALLBACKS = {
    "message": c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_char_p),
    "progress": c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_double),
    "should_cancel": c.CFUNCTYPE(c.c_int, c.c_void_p),
    "allocate": c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.POINTER(Array)),
}


class Callbacks(c.Structure):
    _fields_ = (("user", c.c_void_p), *CALLBACKS.items())


class Handle(c.c_void_p):
    """ctypes passes a subclass on as a pointer, where it would cut a plain one down to an int."""


@lru_cache
def load():
    library = c.CDLL(str(Path(program.PATH).with_name("libfdkrecon.so")))
    library.fdk_job_create.restype = library.fdk_context_create.restype = Handle
    library.fdk_job_error.restype = library.fdk_job_result.restype = c.c_char_p
    library.fdk_projector_volume.restype = Array
    return library


def describe(array, stream=None):
    """Of a numpy array, or of a CuPy one."""
    is_host = isinstance(array, np.ndarray)
    data, device = (array.ctypes.data, -1) if is_host else (array.data.ptr, array.device.id)
    return Array(data, TYPES.index(array.dtype.name), device, stream, array.shape, array.strides)


class Outcome:
    def __init__(self, status, job):
        self.status = status
        self.error = load().fdk_job_error(job).decode()
        self.result = json.loads(load().fdk_job_result(job) or "null")


def create_job(config, options, settings, parts):
    """Also returns the callbacks, which must stay alive as long as the job."""
    library = load()
    job = library.fdk_job_create()
    if isinstance(config, dict):
        sections = {**config, "compute": {"devices": program.DEVICES, **config.get("compute", {})}}
        library.fdk_job_set_config_text(job, json.dumps(sections).encode(), None)
    elif config:
        library.fdk_job_set_config_file(job, bytes(config))
    for setting in settings:
        library.fdk_job_add_setting(job, setting.encode())
    library.fdk_job_set_options(job, options)
    callbacks = Callbacks()
    for name, part in parts.items():
        if name in CALLBACKS:
            setattr(callbacks, name, CALLBACKS[name](lambda _, *arguments, call=part: call(*arguments)))
        else:
            array = part if isinstance(part, Array) else describe(part)
            library.fdk_job_set_array(job, ROLES.index(name), c.byref(array))
    library.fdk_job_set_callbacks(job, c.byref(callbacks))
    return job, callbacks


def reconstruct(config, context=None, options=0, settings=(), **parts):
    """`config` is a path or sections. The parts are arrays by role, and callbacks without `user`."""
    job, _callbacks = create_job(config, options, settings, parts)
    outcome = Outcome(load().fdk_reconstruct(context, job), job)
    load().fdk_job_destroy(job)
    return outcome


class Projector:
    """`shape` is that of the projections. `created` is the outcome of fdk_projector_create()."""

    def __init__(self, config, shape, options=0, settings=(), **callbacks):
        self.shape, self.handle = tuple(shape), Handle()
        self.job, self.callbacks = create_job(config, options, settings, callbacks)
        status = load().fdk_projector_create(self.job, *map(c.c_int64, shape), c.byref(self.handle))
        self.created = Outcome(status, self.job)
        self.volume_shape = tuple(load().fdk_projector_volume(self.handle).shape)

    def __del__(self):
        load().fdk_projector_destroy(self.handle)
        load().fdk_job_destroy(self.job)

    def call(self, direction, given, result):
        """`direction` is "forward" or "adjoint"."""
        assert self.created.status == OK, self.created.error
        arrays = [array if isinstance(array, Array) else describe(array) for array in (given, result)]
        return Outcome(getattr(load(), f"fdk_{direction}")(self.handle, *map(c.byref, arrays)), self.job)

    def apply(self, direction, given, result=None):
        if result is None:
            result = np.full(self.shape if direction == "forward" else self.volume_shape, np.nan, np.float32)
        outcome = self.call(direction, given, result)
        assert outcome.status == OK, outcome.error
        return result

    def forward(self, volume, result=None):
        return self.apply("forward", volume, result)

    def adjoint(self, projections, result=None):
        return self.apply("adjoint", projections, result)
