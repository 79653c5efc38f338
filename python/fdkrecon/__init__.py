"""Cone-beam CT reconstruction, from files or arrays, on NVIDIA GPUs or the CPU.

    volume = fdkrecon.reconstruct("bolt.xtekct")
    volume = fdkrecon.reconstruct(views, geometry={...}, projections={"flats": flats})

Keyword arguments are the sections of a config. `help(fdkrecon.settings)` describes every key.
"""

from . import settings
from ._commands import align, check, reconstruct, run, simulate, validate
from ._errors import Error, ScanWarning
from ._files import Scan, read_scan, read_volume
from ._library import VERSION as __version__
from ._projector import Projector

__all__ = [
    "Error",
    "Projector",
    "Scan",
    "ScanWarning",
    "__version__",
    "align",
    "check",
    "read_scan",
    "read_volume",
    "reconstruct",
    "run",
    "settings",
    "simulate",
    "validate",
]
