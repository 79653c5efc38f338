"""fdkrecon.Projector against analytic projections, and its gradients against its own values."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import program
import pytest
from array_kinds import COMPUTE, KINDS, TORCH_DEVICE, as_kind, as_numpy, output_of_python
from phantoms import (
    ALIGNED,
    attenuation_at,
    blobs,
    even_turn,
    poses_of,
    positions_of,
    project,
    relative_rms,
    rotation,
    scanner,
)

import fdkrecon

COLUMNS, ROWS = 52, 38
PARTS = blobs(5.5, height=0.5)
GEOMETRY = scanner(even_turn(60, start=7), **{**ALIGNED, "axis_offset_px": 1.25})
VOLUME = {"size": [48, 44, 30], "voxel_mm": 0.25}
VOXELS = np.float32(attenuation_at(PARTS, positions_of(VOLUME)))
INTEGRALS = project(PARTS, poses_of(GEOMETRY), COLUMNS, ROWS)


def projector(**options):
    return fdkrecon.Projector(
        **{"geometry": GEOMETRY, "volume": VOLUME, "detector": (COLUMNS, ROWS), "compute": COMPUTE, **options}
    )


def dot(a, b):
    return np.vdot(np.float64(a), np.float64(b))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_three_operators_on_each_kind_of_array(kind, exact):
    A = projector(exact=exact)
    x, y = as_kind(VOXELS, kind), as_kind(INTEGRALS, kind)
    assert (A.volume_shape, A.projections_shape) == (VOXELS.shape, INTEGRALS.shape)
    forward, back = as_numpy(A.forward(x), x), as_numpy(A.adjoint(y), y)
    assert relative_rms(forward, INTEGRALS) < 0.02
    assert dot(back, VOXELS) == pytest.approx(dot(forward, INTEGRALS), rel=1e-5 if exact else 0.005)
    assert relative_rms(as_numpy(A.fbp(y), y), VOXELS) < 0.03
    assert np.array_equal(as_numpy(x, x), VOXELS) and np.array_equal(as_numpy(y, y), INTEGRALS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_is_its_items_one_by_one(kind):
    A = projector()
    factors = np.float32([[1, -2, 0], [1e-6, 3, 1e6]])[..., None, None, None]
    for step, item in ((A.forward, VOXELS), (A.adjoint, INTEGRALS), (A.fbp, INTEGRALS)):
        batch = as_kind(np.float64(factors * item).swapaxes(1, 4).copy(), kind).swapaxes(1, 4)
        got, wanted = as_numpy(step(batch), batch), step(item)
        assert (got.shape, got.dtype, got[0, 2].any()) == ((2, 3, *wanted.shape), np.float32, False)
        for index in [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]:
            assert relative_rms(got[index] / factors[index], wanted) < program.ROUNDING
        assert tuple(step(batch[:0]).shape) == (0, 3, *wanted.shape)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_may_go_into_a_strided_out(kind):
    A, x = projector(), as_kind(VOXELS, kind)
    whole = as_kind(np.full((*INTEGRALS.shape[:2], 2 * COLUMNS), 7, np.float32), kind)
    out = whole[..., ::2]
    assert A.forward(x, out=out) is out
    assert np.array_equal(as_numpy(whole, x)[..., ::2], A.forward(VOXELS))
    assert (as_numpy(whole, x)[..., 1::2] == 7).all()


# Each takes another way through the weights, the filters or the mask.
SCANS = {
    "plain": {},
    "short scan": {"geometry": {**GEOMETRY, "angles_deg": np.linspace(20, 230, 47)}},
    "offset detector": {"geometry": {**GEOMETRY, "axis_offset_px": 14}},
    "tilted detector": {
        "geometry": {**GEOMETRY, "axis_tilt_deg": 8, "detector_pitch_deg": 5, "detector_yaw_deg": -4}
    },
    "large oblong voxels": {
        "volume": {"size": [11, 20, 9], "voxel_mm": [1.1, 0.6, 0.8]},
        "filter": {"window": "hann"},
    },
    "end slices": {"volume": {"size": [30, 30, 44], "voxel_mm": 0.25, "center_mm": [1, 0, 0.3]}},
    "no mask": {"volume": {"size": [70, 66, 50], "voxel_mm": 0.25, "mask": False}},
    "default volume": {"volume": None},
}


@pytest.mark.parametrize("name", SCANS)
def test_fbp_is_the_commands_and_its_gradient_is_its_transpose(name, figure):
    torch = pytest.importorskip("torch")
    sections = {"geometry": GEOMETRY, "volume": VOLUME, **SCANS[name]}
    A = projector(**sections)
    integrals = project(PARTS, poses_of(sections["geometry"]), COLUMNS, ROWS)
    given = {key: section for key, section in sections.items() if section}
    plain = {"truncation": False, "flux": False, "drift": False, "zingers": False, "bad_pixels": False}
    wanted = program.reconstruct(integrals, **given, corrections=plain | {"cone": False}).volume
    assert relative_rms(A.fbp(integrals), wanted) < program.ROUNDING / 4

    # White noise leaves no step of the transpose untested. With x = B y, the products are far from 0.
    y = np.random.default_rng(4).standard_normal(A.projections_shape, np.float32)
    other = np.random.default_rng(5).standard_normal(A.volume_shape, np.float32)
    tensor = torch.tensor(y, device=TORCH_DEVICE, requires_grad=True)
    volume = A.fbp(tensor)
    x = as_numpy(volume, tensor)
    weights = x + other * x.std()
    volume.backward(torch.tensor(weights, device=TORCH_DEVICE))
    mismatch = abs(dot(as_numpy(tensor.grad, tensor), y) / dot(weights, x) - 1)
    assert figure(mismatch) < (0.02 if program.DEVICE == "gpu" else 1e-5)


def test_fbp_refuses_a_short_arc_and_a_saddle_that_the_other_steps_take():
    arc = {"geometry": {**GEOMETRY, "angles_deg": np.linspace(0, 100, 20)}}
    saddle = poses_of(GEOMETRY)
    saddle[:, :2, 2] += 9 * np.cos(np.linspace(0, 4 * np.pi, len(saddle)))[:, None]
    for sections, cause in (
        (arc, "short-arc"),
        ({"geometry": {"vectors": saddle}}, "filtered backprojection"),
    ):
        A = projector(**sections)
        for _ in range(2):
            with pytest.raises(fdkrecon.Error, match=cause):
                A.fbp(A.forward(VOXELS))
    A = projector(**arc, accept="short-arc")
    with pytest.warns(fdkrecon.ScanWarning, match="short-arc"):
        assert A.fbp(A.forward(VOXELS)).any()


def tiny_projector(**options):
    geometry = scanner(even_turn(7, start=5), 20, 40, 1.5, axis_tilt_deg=3)
    return projector(
        geometry=geometry, detector=(6, 4), volume={"size": [4, 3, 2], "voxel_mm": 0.8}, **options
    )


@pytest.mark.parametrize("type_name", ["float32", "float64"])
@pytest.mark.parametrize("step", ["forward", "adjoint", "fbp"])
@pytest.mark.filterwarnings("ignore")
def test_gradcheck_passes_with_the_exact_pair(step, type_name):
    torch = pytest.importorskip("torch")
    A = tiny_projector(exact=True, compute={**COMPUTE, "lanes": 1})
    shape = A.volume_shape if step == "forward" else A.projections_shape
    torch.manual_seed(0)
    given = torch.rand(shape, dtype=getattr(torch, type_name), device=TORCH_DEVICE, requires_grad=True)
    # A GPU's textures interpolate in steps of 1/256, which the transpose of fbp does not.
    tolerances = {
        "eps": 0.1,
        "atol": 3e-3 if (step, program.DEVICE) == ("fbp", "gpu") else 1e-4,
        "rtol": 1e-3,
    }
    assert torch.autograd.gradcheck(getattr(A, step), given, check_forward_ad=True, **tolerances)
    assert torch.autograd.gradgradcheck(
        getattr(A, step), given, fast_mode=True, **{**tolerances, "atol": 0.01}
    )


def test_a_batchs_gradient_passes_through_the_fast_pair():
    torch = pytest.importorskip("torch")
    A = projector()
    x = torch.tensor(np.stack([VOXELS, 2 * VOXELS])[:, None], device=TORCH_DEVICE, requires_grad=True)
    A(x).sum().backward()
    assert all(np.array_equal(item[0], A.adjoint(np.ones_like(INTEGRALS))) for item in as_numpy(x.grad, x))
    with torch.no_grad():
        assert not A(x).requires_grad
    assert relative_rms(as_numpy(A(x.bfloat16())[0, 0], x), INTEGRALS) < 0.02
    with pytest.raises(fdkrecon.Error, match="only a Projector carries gradients"):
        fdkrecon.reconstruct(A(x)[0, 0], geometry=GEOMETRY)
    with pytest.raises(fdkrecon.Error, match="out"):
        A(x, out=torch.empty(2, 1, *INTEGRALS.shape))


def test_torch_transforms_and_compiles_a_step():
    torch = pytest.importorskip("torch", minversion="2.1")
    A = tiny_projector()
    x = torch.rand(5, *A.volume_shape, device=TORCH_DEVICE)
    assert torch.equal(torch.func.vmap(A.forward, in_dims=1)(x.swapaxes(0, 1)), A(x))
    assert torch.equal(torch.func.grad(lambda x: A(x).sum())(x), A.adjoint(torch.ones_like(A(x))))
    assert torch.equal(torch.compile(lambda x: 2 * A(x), backend="eager")(x), 2 * A(x))


def test_autograd_notices_an_out_that_it_has_saved():
    torch = pytest.importorskip("torch")
    A = tiny_projector()
    x = torch.ones(A.volume_shape, device=TORCH_DEVICE)
    saved = A(x)
    loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
    A(2 * x, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.host_only
def test_one_nan_is_found_in_a_large_array():
    A = fdkrecon.Projector(geometry=GEOMETRY | {"pixel_mm": 0.05}, detector=(1024, 1024), volume=VOLUME)
    y = np.ones(A.projections_shape, np.float32)
    assert y.nbytes > 64 << 20 and np.isfinite(A.adjoint(y)).all()
    y[-1, 7, 9] = np.nan
    assert np.isnan(A.adjoint(y)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_is_not_lost(value, kind):
    A = tiny_projector()
    # The sum of the first overflows, which is no fault.
    y = np.full((2, *A.projections_shape), 6e4, np.float16)
    y[1, 3, 2, 3] = value
    y = as_kind(y, kind)
    for step in (A.adjoint, A.fbp):
        good, spoilt = as_numpy(step(y), y)
        assert np.isfinite(good).all() and np.isnan(spoilt).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_may_not_be_its_own_out(kind):
    A = tiny_projector()
    memory = as_kind(np.ones(1000, np.float32), kind)
    x, y = memory[200:248].reshape(2, *A.volume_shape), memory[:336].reshape(2, *A.projections_shape)
    with pytest.raises(fdkrecon.Error, match="overlaps"):
        A.forward(x, out=y)
    assert (as_numpy(memory, x) == 1).all()
    A.forward(memory[336:384].reshape(x.shape), out=y)


def test_a_batch_of_quick_calls_reports_its_progress():
    fractions = []
    A = tiny_projector(progress=lambda _, fraction: fractions.append(fraction))
    A.forward(np.ones((4, *A.volume_shape)))
    assert {0.25, 0.5, 0.75} <= set(fractions)


def test_scipy_solves_with_the_linear_operator():
    linalg = pytest.importorskip("scipy.sparse.linalg")
    solution = linalg.lsqr(projector(exact=True).as_linear_operator(), INTEGRALS.ravel(), iter_lim=12)[0]
    assert relative_rms(solution.reshape(VOXELS.shape), VOXELS) < 0.04


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("astra_type", ["cone", "cone_vec"])
def test_astras_geometries_and_its_order_of_axes(astra_type, kind):
    """The dicts are those of ASTRA 2's create_proj_geom() and create_vol_geom(). Its rows count upwards."""
    angles = even_turn(60, start=7)
    poses = poses_of(scanner(angles, pixel_mm=[0.5, 0.45])) * np.c_[[1, 1, 1, -1]]
    cone = {"type": astra_type, "DetectorRowCount": ROWS, "DetectorColCount": COLUMNS}
    if astra_type == "cone":
        cone |= {"DetectorSpacingX": 0.5, "DetectorSpacingY": 0.45, "ProjectionAngles": np.radians(angles)}
        cone |= {"DistanceOriginSource": 200, "DistanceOriginDetector": 200}
    else:
        cone["Vectors"] = poses.reshape(-1, 12)
    window = {
        "WindowMinX": -6.5,
        "WindowMaxX": 5.5,
        "WindowMinY": -5.5,
        "WindowMaxY": 5.5,
        "WindowMinZ": -3,
        "WindowMaxZ": 4.5,
    }
    grid = {"GridColCount": 48, "GridRowCount": 44, "GridSliceCount": 30}
    grid["option" if astra_type == "cone" else "options"] = window
    A = fdkrecon.Projector.from_astra(cone, grid, compute=COMPUTE)
    voxels = np.float32(attenuation_at(PARTS, positions_of({**VOLUME, "center_mm": [-0.5, 0, 0.75]})))
    sinograms = project(PARTS, poses, COLUMNS, ROWS).transpose(1, 0, 2)
    x, y = as_kind(voxels, kind), as_kind(sinograms, kind)
    assert relative_rms(as_numpy(A.forward(x), x), sinograms) < 0.02
    assert relative_rms(as_numpy(A.fbp(y), y), voxels) < 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_rtks_matrices_and_its_order_of_axes(kind):
    """RTK turns about y, with the source on +z at first. Its matrices give millimetres on the detector."""
    turns = rotation(1, even_turn(60, start=7))
    spacing, origin = np.array([0.5, 0.45]), np.array([-13.5, -8])
    magnify = np.array([[-400, 0, 0, 0], [0, -400, 0, 0], [0, 0, 1, -200]])
    matrices = np.concatenate(
        [magnify[:, :3] @ turns.transpose(0, 2, 1), np.tile(magnify[:, 3:], (60, 1, 1))], axis=2
    )
    middle = origin + spacing * [(COLUMNS - 1) / 2, (ROWS - 1) / 2]
    poses = np.array(
        [[0, 0, 200], [*middle, -200], [spacing[0], 0, 0], [0, spacing[1], 0]]
    ) @ turns.transpose(0, 2, 1)
    parts = blobs(4)
    grid = {"size": [46, 36, 40], "voxel_mm": [0.2, 0.22, 0.25], "center_mm": [0.1, -0.1, 0.3]}
    positions = positions_of(grid)
    A = fdkrecon.Projector.from_rtk(
        matrices,
        detector_size=(COLUMNS, ROWS),
        detector_spacing=spacing,
        detector_origin=origin,
        volume_size=grid["size"],
        volume_spacing=grid["voxel_mm"],
        volume_origin=positions[0, 0, 0],
        compute=COMPUTE,
    )
    voxels, integrals = np.float32(attenuation_at(parts, positions)), project(parts, poses, COLUMNS, ROWS)
    x, y = as_kind(voxels, kind), as_kind(integrals, kind)
    assert relative_rms(as_numpy(A.forward(x), x), integrals) < 0.03
    assert relative_rms(as_numpy(A.fbp(y), y), voxels) < 0.05


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda A: A.forward(VOXELS.T), r"\(48, 44, 30\), but the projector takes \(30, 44, 48\)"),
        (lambda A: A.adjoint(VOXELS), r"the projector takes \(60, 38, 52\)"),
        (lambda A: A.fbp(INTEGRALS[0]), "its shape"),
        (lambda A: A.forward(VOXELS + 1j), "real numbers"),
        (lambda A: A.forward(None), "real numbers"),
        (lambda A: A.forward(VOXELS, out=np.empty(INTEGRALS.shape)), "float64, but must be"),
        (lambda A: projector(detector=52), r"\(columns, rows\)"),
        (lambda A: projector(detector=(52.5, 38)), "whole numbers"),
        (lambda A: projector(views=2**64 + 60), "whole numbers"),
        (lambda A: projector(views=59), "60 angles"),
        (lambda A: projector(geometry={**GEOMETRY, "angles_deg": {"range": 360}}), "views=None"),
        (lambda A: projector(projections={"flats": INTEGRALS}), "neither flats"),
        (lambda A: projector(corrections={"rings": True}), "nor corrections"),
        (lambda A: projector(output={"type": "uint8"}), "no `output`"),
        (lambda A: fdkrecon.Projector.from_astra({"type": "parallel3d"}, {}), "parallel3d"),
        (lambda A: fdkrecon.Projector.from_astra({"type": "cone_vec"}, {}), "Vectors"),
    ],
)
def test_a_wrong_call_raises_an_error_and_leaves_the_projector_usable(call, cause):
    A = projector()
    with pytest.raises(fdkrecon.Error, match=cause):
        call(A)
    assert relative_rms(A.forward(VOXELS), INTEGRALS) < 0.02


def test_threads_may_share_a_projector_and_copies_work_alike():
    A = projector()
    wanted = A.forward(VOXELS)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(got, wanted) for got in pool.map(A.forward, [VOXELS] * 8))
    twins = [pickle.loads(pickle.dumps(A)), copy.deepcopy(A), A]
    A.release()
    assert all(np.array_equal(twin.forward(VOXELS), wanted) for twin in twins)


@pytest.mark.host_only
def test_a_busy_projector_works_in_a_forked_worker_and_at_exit():
    script = """
import atexit, multiprocessing, threading
from test_python_projector import VOXELS, projector
def total(factor):
    return float(A.forward(factor * VOXELS).sum())
def stay_busy():
    while not is_done:
        total(1)
# It runs after the handlers that are registered later.
atexit.register(lambda: print(total(2) == wanted))
A, is_done = projector(), False
wanted = total(2)
threading.Thread(target=stay_busy).start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(total, [2, 2]) == [wanted, total(2)])
is_done = True
"""
    assert output_of_python("-c", script) == "True\nTrue\n"


@pytest.mark.gpu_only
@pytest.mark.parametrize("kind", ["torch", "cupy"])
def test_a_call_waits_for_the_callers_stream(kind):
    """The stream is kept busy, so the volume is still zero when the call starts."""
    module, A, wanted = pytest.importorskip(kind), projector(), projector().forward(VOXELS)
    x, volume, load = (
        as_kind(array, kind) for array in (VOXELS, 0 * VOXELS, np.ones((8192, 8192), np.float32))
    )
    stream = module.cuda.Stream() if kind == "torch" else module.cuda.Stream(non_blocking=True)
    module.cuda.synchronize() if kind == "torch" else module.cuda.Device().synchronize()
    with module.cuda.stream(stream) if kind == "torch" else stream:
        # The first round compiles the kernels and allocates the memory, both of which drain the stream.
        for passes in (1, 900):
            volume *= 0
            for _ in range(passes):
                load *= 1.0001
            volume += x
            was_busy = not (stream.query() if kind == "torch" else stream.done)
            assert np.array_equal(as_numpy(A.forward(volume), x), wanted)
    assert was_busy


@pytest.mark.gpu_only
@pytest.mark.parametrize("kind", ["torch", "cupy"])
def test_a_result_too_large_for_the_gpu_raises_an_error(kind):
    x = as_kind(VOXELS, kind)
    with pytest.raises(fdkrecon.Error, match="(?i)out of memory"):
        projector(detector=(30000, 30000)).forward(x[None][[0] * 4])
    assert relative_rms(as_numpy(projector().forward(x), x), INTEGRALS) < 0.02
