"""The library's forward projector and its adjoints, against exact line integrals and against each other."""

import numpy as np
import program
import pytest
from library import CANCELLED, DETAIL, EXACT_ADJOINT, NOTE, OK, REFUSED, VERBOSE, Projector, reconstruct
from phantoms import (
    ALIGNED,
    attenuation_at,
    blobs,
    even_turn,
    poses_of,
    positions_of,
    project,
    relative_rms,
    scanner,
)
from projector_scenes import NAMES, scene

pytestmark = pytest.mark.skipif(program.IS_SANITIZED, reason="Python cannot load a sanitized library")

DEVICE = 0 if program.DEVICE == "gpu" else '"cpu"'


def projector_of(case, options=0, settings=(), **callbacks):
    return Projector(case.config, case.shape, options, settings, **callbacks)


def noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dot(a, b):
    return np.sum(np.float64(a) * b)


@pytest.mark.parametrize("name", NAMES)
def test_ellipsoids_at_128_voxels(name, figure):
    case = scene(name, 128, 8, pixel_voxels=2)
    got, wanted = projector_of(case).forward(case.voxels()), case.integrals()
    assert figure(relative_rms(got, wanted)) < 0.011
    assert max(map(relative_rms, got, wanted)) < 0.012
    assert abs(got.sum() / wanted.sum() - 1) < 0.002


def test_a_scanners_keys_and_its_default_volume(figure):
    """The projector and the reconstruction agree on the geometry, and on the grid that is left open."""
    geometry = scanner(even_turn(60), **{**ALIGNED, "axis_offset_px": 1.5, "direction": "reversed"})
    projector = Projector({"geometry": geometry}, (60, 40, 56))
    volume = projector.created.result["volume"]
    voxels = attenuation_at(blobs(6, 0.5), positions_of(volume))
    images = projector.forward(voxels)
    assert figure(relative_rms(images, project(blobs(6, 0.5), poses_of(geometry), 56, 40))) < 0.015
    result = np.zeros(projector.volume_shape, np.float32)
    outcome = reconstruct(
        {"geometry": geometry, "projections": {"values": "attenuation"}}, projections=images, volume=result
    )
    assert outcome.status == OK, outcome.error
    assert relative_rms(result, voxels) < 0.05


@pytest.mark.parametrize("name", NAMES)
def test_the_exact_pair_passes_the_dot_product_test(name, figure):
    """y is A x plus noise. Unrelated arrays have a product near 0, which is no measure for an error."""
    case = scene(name, 36, 8)
    projector = projector_of(case, EXACT_ADJOINT)
    x = noise(projector.volume_shape, 1)
    forward = projector.forward(x)
    y = forward + forward.std() * noise(case.shape, 2)
    assert figure(abs(dot(x, projector.adjoint(y)) / dot(forward, y) - 1)) < 1e-6


def test_the_exact_adjoint_has_the_forward_projectors_elements():
    case = scene("no-orbit", 5, 3)
    projector = projector_of(case, EXACT_ADJOINT)
    columns = [projector.forward(unit.reshape(5, 5, 5)).ravel() for unit in np.eye(125, dtype="f4")]
    rows = [
        projector.adjoint(unit.reshape(case.shape)).ravel() for unit in np.eye(len(columns[0]), dtype="f4")
    ]
    assert np.max(rows) > 5
    assert np.abs(np.transpose(columns) - rows).max() < 1e-5


NEARNESS = [
    ("circle", 1, 0.03, 0.001),
    ("circle", 0.5, 0.015, 0.001),
    ("circle", 0.25, 0.015, 0.001),
    ("misaligned", 1, 0.02, 0.001),
    ("oblong-off-centre", 1, 0.06, 0.002),
    ("laminography-70", 1, 0.02, 0.001),
    ("helix", 1, 0.02, 0.001),
    ("no-orbit", 1, 0.03, 0.001),
    # Rays that lie more than a voxel apart leave stripes in the exact transpose, and none in the fast one.
    ("circle", 2, 0.2, 0.015),
    ("wide-fan", 1, 0.15, 0.005),
]


@pytest.mark.parametrize(("name", "pixel_voxels", "most_rms", "most_bias"), NEARNESS)
def test_the_fast_adjoint_is_nearly_the_transpose(name, pixel_voxels, most_rms, most_bias, figure):
    case = scene(name, 32, round(60 * min(pixel_voxels, 1)), pixel_voxels)
    fast, exact = projector_of(case), projector_of(case, EXACT_ADJOINT)
    x = case.voxels()
    y = exact.forward(x)
    got = fast.adjoint(y)
    assert figure(relative_rms(got, exact.adjoint(y)), "voxels") < most_rms
    assert figure(abs(dot(x, got) / dot(fast.forward(x), y) - 1), "product") < most_bias
    x = noise(x.shape, 1)
    y = fast.forward(x)
    assert abs(figure(dot(x, fast.adjoint(y)) / dot(y, y) - 1, "noise")) < (
        0.25 if most_bias <= 0.002 else 0.8
    )


def test_the_fast_adjoint_with_neighbouring_slices_in_a_texel(figure):
    case, details = scene("helix", 384, 3), []
    case.volume["size"][2], case.rows = 64, 100
    case.poses[:, :2, 2] *= 0.1
    y = case.integrals().astype(np.float32)
    sliced = projector_of(
        case, VERBOSE, ["compute.symmetry=near"], message=lambda _, text: details.append(text.decode())
    )
    got = sliced.adjoint(y)
    assert "4 lanes to a texel" in "".join(details)
    assert figure(relative_rms(got, projector_of(case, 0, ["compute.lanes=1"]).adjoint(y))) < 0.02
    assert np.array_equal(projector_of(case, 0, ["compute.symmetry=near", "compute.slabs=5"]).adjoint(y), got)


def test_a_source_in_the_volume_gets_the_exact_adjoint():
    case, notes = scene("source-inside", 16, 4), []
    y = noise(case.shape, 1)
    got = projector_of(
        case, message=lambda kind, text: notes.append((kind, b"exact adjoint" in text))
    ).adjoint(y)
    assert np.array_equal(got, projector_of(case, EXACT_ADJOINT).adjoint(y))
    assert (NOTE, True) in notes


@pytest.mark.parametrize("factor", [0, 4.0**-30, 4.0**50])
def test_any_magnitude(factor):
    case = scene("circle", 20, 8)
    projector = projector_of(case)
    for apply, given in (projector.forward, case.voxels()), (projector.adjoint, noise(case.shape, 1)):
        assert np.array_equal(apply(given * np.float32(factor)), apply(given) * np.float32(factor))


def turned(array):
    """The same values with other strides, so that no device can use the array in place."""
    return np.asfortranarray(array)


SPLITS = {
    "slabs": ["compute.slabs=5"],
    "slices": ["compute.slabs=1000", "compute.threads=1"],
    "workers": [f"compute.devices=[{DEVICE},{DEVICE},{DEVICE}]"],
    "workers-and-slabs": [f"compute.devices=[{DEVICE},{DEVICE}]", "compute.slabs=3", "compute.threads=3"],
}


@pytest.mark.parametrize("options", [0, EXACT_ADJOINT], ids=["fast", "exact"])
@pytest.mark.parametrize("name", ["circle", "laminography-40", "helix", "no-orbit", "source-inside"])
def test_any_split_gives_the_same_bits(name, options):
    case = scene(name, 19, 76)
    whole = projector_of(case, options)
    x, y = noise(whole.volume_shape, 1), noise(case.shape, 2)
    forward, adjoint = whole.forward(x), whole.adjoint(y)
    for split, settings in SPLITS.items():
        projector = projector_of(case, options, settings)
        for arrange in np.copy, turned:
            assert np.array_equal(projector.forward(arrange(x), arrange(y)), forward), split
            assert np.array_equal(projector.adjoint(arrange(y), arrange(x)), adjoint), split


@pytest.mark.parametrize("direction", ["forward", "adjoint"])
@pytest.mark.parametrize("options", [0, EXACT_ADJOINT], ids=["fast", "exact"])
def test_the_least_cap_that_a_refusal_names_gives_the_same_bits(direction, options):
    case = scene("circle", 8, 8)
    case.volume = {"size": [400, 400, 24], "voxel_mm": [0.08, 0.08, 1]}
    whole = projector_of(case, options)
    given = noise(whole.volume_shape if direction == "forward" else case.shape, 1)
    wanted = whole.apply(direction, given)
    given, result = turned(given), turned(np.zeros_like(wanted))
    refusal = projector_of(case, options, ["compute.device_memory_mb=1"]).call(direction, given, result)
    least_mb = int(refusal.error.split("at least ")[1].split()[0]) if refusal.status == REFUSED else 1
    details = []
    capped = projector_of(
        case,
        options | VERBOSE,
        [f"compute.device_memory_mb={least_mb}"],
        message=lambda kind, text: details.append(text.decode() * (kind == DETAIL)),
    )
    assert np.array_equal(capped.apply(direction, given, result), wanted)
    assert int("".join(details).split("up to ")[1].split()[0]) < 24


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float64"])
def test_inputs_of_any_type(dtype):
    case = scene("circle", 12, 4)
    for options in 0, EXACT_ADJOINT:
        projector = projector_of(case, options)
        for apply, shape in (projector.forward, projector.volume_shape), (projector.adjoint, case.shape):
            given = np.random.default_rng(1).integers(0, 200, shape).astype(dtype)
            assert np.array_equal(apply(given), apply(given.astype(np.float32)))


@pytest.mark.parametrize("options", [0, EXACT_ADJOINT], ids=["fast", "exact"])
@pytest.mark.parametrize("layout", ["packed", "sinograms", "padded"])
def test_arrays_on_the_gpu(options, layout):
    if program.DEVICE != "gpu":
        pytest.skip("needs a GPU")
    cupy = pytest.importorskip("cupy")
    arrange = {
        "packed": cupy.asarray,
        "sinograms": lambda array: cupy.asarray(array.transpose(1, 0, 2).copy()).transpose(1, 0, 2),
        "padded": lambda array: cupy.asarray(np.pad(array, 3))[3:-3, 3:-3, 3:-3],
    }[layout]
    case = scene("circle", 19, 152)
    host = projector_of(case, options)
    x, y = noise(host.volume_shape, 1), noise(case.shape, 2)
    for settings in ["compute.devices=auto"], SPLITS["workers-and-slabs"]:
        projector = projector_of(case, options, settings)
        assert np.array_equal(projector.forward(arrange(x), arrange(y)).get(), host.forward(x))
        assert np.array_equal(projector.adjoint(arrange(y), arrange(x)).get(), host.adjoint(y))
        assert np.array_equal(projector.forward(arrange(x)), host.forward(x))


@pytest.mark.parametrize("options", [0, EXACT_ADJOINT], ids=["fast", "exact"])
@pytest.mark.parametrize("direction", ["forward", "adjoint"])
def test_progress_and_cancelling(direction, options):
    case, fractions, cancels = scene("circle", 16, 300), [], [True]
    projector = projector_of(
        case,
        options,
        progress=lambda stage, done: stage and fractions.append(done),
        should_cancel=lambda: cancels[0] and len(fractions) > 0,
    )
    x, y = case.voxels().copy(), noise(case.shape, 1)
    given, result = (x, y) if direction == "forward" else (y, x)
    assert projector.call(direction, given, result).status == CANCELLED
    cancels[0] = False
    fractions.clear()
    assert np.array_equal(
        projector.apply(direction, given), projector_of(case, options).apply(direction, given)
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


def test_wrong_arrays_are_refused():
    case = scene("circle", 8, 4)
    projector = projector_of(case)
    x, y = case.voxels(), np.zeros(case.shape, np.float32)
    shared = np.zeros(x.size + y.size - 1, np.float32)
    for given, result, words in [
        (x[1:], y, "the volume's array: it is 7 x 8 x 8 float32, but the projector was made for 8 x 8 x 8"),
        (x, y[:, 1:], "the projections' array: it is 4 x 8 x 11"),
        (x, y.astype(np.float64), "float64, but the result is"),
        (x, np.broadcast_to(y[0], y.shape), "overlap each other"),
        (
            shared[: x.size].reshape(x.shape),
            shared[-y.size :].reshape(y.shape),
            "overlaps the volume's array",
        ),
    ]:
        outcome = projector.call("forward", given, result)
        assert (outcome.status, words in outcome.error) == (REFUSED, True), outcome.error
    assert projector.forward(x).max() > 0


@pytest.mark.host_only
def test_wrong_descriptions_are_refused():
    case = scene("no-orbit", 8, 4)
    flat = scene("circle", 8, 4)
    flat.poses[2, 3] = flat.poses[2, 2]
    for config, shape, words in [
        (case.config, (5, 8, 8), "5"),
        (case.config, (4, 0, 8), "the projections' shape: it is empty"),
        ({"geometry": case.config["geometry"]}, case.shape, "give volume.size and volume.voxel_mm"),
        ({**case.config, "projections": {"bin": 2}}, case.shape, "projections.bin cannot be used"),
        (flat.config, flat.shape, "projection 2 has no rays"),
    ]:
        outcome = Projector(config, shape).created
        assert (outcome.status, words in outcome.error) == (REFUSED, True), outcome.error
