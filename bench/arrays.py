"""Times whole calls of the Python package on job B, from arrays to arrays, allocation included.

The projections are the phantom's exact line integrals, and every volume is checked against the phantom.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import phantom
import projector
import scans
from projector import Array, Measurement

# Job B with 128 voxels along each axis, and 180 projections.
SMALL_SHRINK = 8


def measure(program: Path, shrink: int, runs: int, warm_ups: int, uses_gpu: bool) -> Iterator[Measurement]:
    """Raises WrongResult if a check fails."""
    fdkrecon, xp = projector.import_package(program), importlib.import_module("cupy") if uses_gpu else np
    config = scans.job("b", shrink)
    name = scans.title_of(config)
    sections: dict[str, Any] = {
        "geometry": config["geometry"],
        "volume": config["volume"],
        "projections": {"count": config["projections"]["count"], "values": "attenuation"},
        "compute": {"devices": [0] if uses_gpu else "cpu"},
    }
    on_host = fdkrecon.simulate(simulation=config["simulation"], progress=False, **sections)
    pixels, operator = (
        xp.asarray(on_host),
        projector.open_projector(program, config, uses_gpu, is_exact=False),
    )
    place = "on the GPU" if uses_gpu else "numpy"
    results: list[Array] = []

    def seconds(work: Any, given: Array) -> float:
        def call() -> None:
            results.clear()
            results.append(work(given))

        return projector.median_seconds(call, runs, warm_ups)

    def reconstruct(given: Array) -> Array:
        return fdkrecon.reconstruct(given, progress=False, **sections)

    def read_slice(z: int) -> Array:
        return results[0][z] if isinstance(results[0], np.ndarray) else results[0][z].get()

    calls = {
        "`reconstruct`, numpy": (reconstruct, on_host),
        f"`reconstruct`, {place}": (reconstruct, pixels),
        "`fbp`, numpy": (operator.fbp, on_host),
        f"`fbp`, {place}": (operator.fbp, pixels),
    }
    for operation, (work, given) in calls.items():
        taken = seconds(work, given)
        yield Measurement(name, operation, taken, f"{phantom.check(read_slice, config['volume']):.2%} error")
    voxels = results[0]
    taken = seconds(lambda given: operator.adjoint(operator.forward(given)), voxels)
    check = projector.check_adjoint(voxels, operator.forward(voxels), results[0], "near")
    yield Measurement(name, f"`forward`, then `adjoint`, {place}", taken, check)
    # The peers are timed next, and need the GPU's memory.
    results.clear()
    del pixels, voxels, calls, given
    operator.release()
    if uses_gpu:
        xp.get_default_memory_pool().free_all_blocks()
