"""The C library gives the command's bits from any kind of array, and leaves its caller's process alone."""

import locale
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import library
import numpy as np
import program
import pytest
import vendor_folders
from array_scan import CONFIG, GEOMETRY, PARTS, SHAPE, VOLUME, commands_volume, save_scan, scan
from launchers import MPIRUN, launch, needs_mpi
from library import CANCELLED, FAILED, OK, REFUSED, describe, reconstruct
from phantoms import (
    attenuation_at,
    positions_of,
    relative_rms,
)
from program import read_stack

pytestmark = pytest.mark.skipif(program.IS_SANITIZED, reason="Python cannot load a sanitized library")


def volume_of(config=CONFIG, dtype=np.float32, **parts):
    volume = np.full(SHAPE, 77, dtype)
    outcome = reconstruct(config, **{**scan(), "volume": volume, **parts})
    assert outcome.status == OK, outcome.error
    return volume


def test_arrays_give_the_phantom_and_the_commands_bits(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    before = {role: images.copy() for role, images in scan().items()}
    volume = volume_of()
    assert relative_rms(volume, attenuation_at(PARTS, positions_of(VOLUME))) < 0.04
    assert np.array_equal(volume, commands_volume())
    assert all(np.array_equal(before[role], images) for role, images in scan().items())
    assert not list(folder.iterdir())
    assert capfd.readouterr() == ("", "")


LAYOUTS = {
    "sinograms": lambda array: np.ascontiguousarray(array.transpose(1, 0, 2)).transpose(1, 0, 2),
    "fortran": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "padded": lambda array: np.pad(array, 3)[3:-3, 3:-3, 3:-3],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout):
    volume = LAYOUTS[layout](np.zeros(SHAPE, np.float32))
    volume_of(volume=volume, **{role: LAYOUTS[layout](images) for role, images in scan().items()})
    assert np.array_equal(volume, commands_volume())


@pytest.mark.parametrize("dtype", [name for name in library.TYPES if "8" not in name])
def test_any_type(dtype):
    volume = volume_of(**{role: images.astype(dtype) for role, images in scan().items()})
    assert relative_rms(volume, commands_volume()) < 1e-5


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("float32", ["projections.crop=[0,3,0,2]", "projections.every=2", "compute.slabs=3"]),
        ("float32", ["projections.bin=2", "projections.flip_rows=true", "corrections.rings=true"]),
        ("float32", ["geometry.axis_offset_px=auto"]),
        ("uint16", ["output.type=uint16"]),
        ("int16", ["output.type=int16", "output.water_per_mm=0.02"]),
    ],
)
def test_keys_mean_what_they_mean_for_files(dtype, settings):
    assert np.array_equal(volume_of(dtype=dtype, settings=settings), commands_volume(*settings))


def test_files_into_an_allocated_array(folder):
    config = save_scan(folder, volume={}, output={})
    volumes = []

    def allocate(_role, wanted):
        volumes.append(np.empty(tuple(wanted.contents.shape), library.TYPES[wanted.contents.type]))
        wanted.contents.data = volumes[0].ctypes.data

    outcome = reconstruct(config, allocate=allocate)
    assert outcome.status == OK, outcome.error
    assert (outcome.result["output"], outcome.result["volume"]["size"]) == (
        None,
        list(volumes[0].shape[::-1]),
    )
    assert np.array_equal(volumes[0], commands_volume("volume=null"))
    assert reconstruct(config, allocate=lambda *_: None).status == FAILED


def test_a_scanners_file_into_an_array_writes_nothing(folder):
    path = vendor_folders.nikon(folder, vendor_folders.Scan())
    before = sorted(folder.rglob("*"))
    volume = np.empty((14, 40, 40), np.float32)
    settings = [option for option in vendor_folders.OPTIONS if "=" in option]
    outcome = reconstruct(path, settings=settings, volume=volume)
    assert outcome.status == OK, outcome.error
    assert sorted(folder.rglob("*")) == before
    assert np.array_equal(volume, vendor_folders.run_scanner(path).volume)


def test_watching_waits_for_the_images_of_a_scanner_that_text_names(folder):
    path = vendor_folders.nikon(folder / "done", vendor_folders.Scan())
    (folder / "live").mkdir()
    config = {"scanner": shutil.copy(path, folder / "live"), "watch": {"settle_s": 0.1}}

    def deliver(_, text):
        if b"nothing is computed until" in text:
            shutil.copytree(path.parent, folder / "live", dirs_exist_ok=True)

    settings = [option for option in vendor_folders.OPTIONS if "=" in option]
    outcome = reconstruct(config, options=library.WATCH, settings=settings, message=deliver)
    assert outcome.status == OK, outcome.error
    assert np.array_equal(read_stack(outcome.result["output"]), vendor_folders.run_scanner(path).volume)


def test_arrays_into_a_file(folder):
    config = save_scan(folder)
    assert reconstruct(config, settings=["filter.window=hann"]).status == OK
    assert (folder / "volume.tif.config.json").exists()
    to_file = {**CONFIG, "output": {"path": str(folder / "volume.tif")}}
    assert reconstruct(to_file, **scan()).status == REFUSED
    volume = volume_of(to_file, options=library.OVERWRITE)
    assert np.array_equal(volume, commands_volume())
    assert np.array_equal(read_stack(folder / "volume.tif"), volume)
    assert "the projections' array" in (folder / "volume.tif.report.html").read_text().replace("&#39;", "'")
    # It described the volume that has been replaced.
    assert not (folder / "volume.tif.config.json").exists()


def test_an_edited_config_that_is_run_with_arrays_is_kept(folder):
    assert reconstruct(save_scan(folder)).status == OK
    saved = folder / "volume.tif.config.json"
    program.edit(saved, "projections", flats=None)
    text = saved.read_text()
    outcome = reconstruct(saved, options=library.OVERWRITE, flats=scan()["flats"])
    assert outcome.status == OK, outcome.error
    assert saved.read_text() == text


def test_messages_and_progress_reach_the_callbacks():
    projections = scan()["projections"].copy()
    projections[7] = scan()["darks"][0] + 1
    messages, steps = [], []
    outcome = reconstruct(
        {**CONFIG, "compute": {"slabs": 3}},
        **{**scan(), "projections": projections},
        volume=np.empty(SHAPE, np.float32),
        message=lambda kind, text: messages.append((kind, text.decode())),
        progress=lambda *step: steps.append(step),
    )
    warnings = [text for kind, text in messages if kind == library.WARNING]
    assert warnings == outcome.result["warnings"]
    assert any(kind == library.NOTE and "7 (black)" in text for kind, text in messages)
    assert library.DETAIL not in dict(messages)
    assert (steps[0], steps[-1][0]) == ((b"reconstructing", 0), None)
    assert max(fraction for _, fraction in steps) == pytest.approx(1)


def test_one_yes_cancels_and_the_context_lives_on():
    context = library.load().fdk_context_create()
    for questions in (0, 3, 8):
        answers = iter([0] * questions + [1])
        parts = {
            **scan(),
            "volume": np.empty(SHAPE, np.float32),
            "should_cancel": lambda a=answers: next(a, 0),
        }
        outcome = reconstruct({**CONFIG, "compute": {"slabs": 6}}, context, **parts)
        assert (outcome.status, outcome.result) == (CANCELLED, None)
    assert np.array_equal(volume_of(context=context), commands_volume())
    library.load().fdk_context_destroy(context)


def strided_volume(*strides):
    return np.lib.stride_tricks.as_strided(np.empty(SHAPE, np.float32), strides=strides)


@pytest.mark.parametrize("role", ["projections", "darks"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_volume_may_touch_an_input_but_not_overlap_it(role, step):
    images, voxels = scan()[role], np.prod(SHAPE)
    memory = np.zeros(images.size + voxels, np.float32)[::step]
    parts = {role: memory[: images.size].reshape(images.shape)}
    parts[role][...] = images
    outcome = reconstruct(CONFIG, **{**scan(), **parts}, volume=memory[-voxels - 1 : -1].reshape(SHAPE))
    assert (outcome.status, "overlaps the" in outcome.error) == (REFUSED, True)
    volume_of(**parts, volume=memory[-voxels:].reshape(SHAPE))
    assert np.array_equal(parts[role], images)
    assert relative_rms(memory[-voxels:].reshape(SHAPE), commands_volume()) < 1e-5


def altered(array, **members):
    description = describe(array)
    for name, value in members.items():
        setattr(description, name, value)
    return description


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (
            lambda: {"volume": np.empty((18, 44, 40), np.float32)},
            "18 x 44 x 40 float32, but the result is 18 x 40 x 44",
        ),
        (lambda: {"volume": np.empty(SHAPE)}, "float64"),
        (lambda: {"volume": strided_volume(0, 176, 4)}, "overlap each other"),
        (lambda: {"volume": strided_volume(7040, 172, 4)}, "overlap each other"),
        (lambda: {"volume": strided_volume(176, 176, 4)}, "overlap each other"),
        (lambda: {"flats": scan()["flats"][:, 1:]}, "the flat fields' array is 72 x 49"),
        (lambda: {"projections": scan()["projections"][1:]}, "79"),
        (lambda: {"projections": scan()["projections"][:0]}, "empty"),
        (lambda: {"projections": altered(scan()["projections"], data=None)}, "NULL"),
        (lambda: {"projections": altered(scan()["projections"], type=11)}, "fdk_type"),
        (lambda: {"projections": altered(scan()["projections"], device=0)}, "GPU 0"),
        (lambda: {"projections": altered(scan()["projections"], shape=(80, 2**33, 72))}, "at most"),
        (lambda: {"settings": ["projections.files=scan.tif"]}, "projections.files"),
        (lambda: {"settings": ["filter.windw=hann"]}, "filter.window"),
        (lambda: {"options": library.RESUME}, "FDK_RESUME"),
        (lambda: {"config": None}, "no config"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(parts, cause):
    outcome = reconstruct(**{"config": CONFIG, **scan(), "volume": np.empty(SHAPE, np.float32), **parts()})
    assert (outcome.status, outcome.result) == (REFUSED, None)
    assert cause in outcome.error


def test_threads_with_and_without_shared_contexts():
    contexts = [library.load().fdk_context_create() for _ in range(2)]
    windows = ["filter.window=hann", "filter.window=cosine", "filter.window=ram-lak"] * 3
    wanted = [commands_volume(window) for window in windows]
    with ThreadPoolExecutor(5) as pool:
        jobs = zip([*contexts, *contexts, None] * 2, windows, strict=False)
        volumes = list(pool.map(lambda job: volume_of(context=job[0], settings=[job[1]]), jobs))
    assert np.array_equal(volumes, wanted)
    for context in contexts:
        library.load().fdk_context_destroy(context)


@pytest.mark.parametrize("callback", ["should_cancel", "progress"])
def test_a_stalled_job_does_not_trap_the_others_of_its_context(callback):
    """The first job stalls before its turn at the devices, or during it. It has threads of its own."""
    context = library.load().fdk_context_create()
    volume_of(context=context, settings=["compute.threads=2"])
    is_stalled, may_go_on = threading.Event(), threading.Event()

    def stall(*_):
        is_stalled.set()
        may_go_on.wait()
        return 0

    def status_of(**parts):
        arrays = {**scan(), "volume": np.empty(SHAPE, np.float32)}
        return pool.submit(reconstruct, CONFIG, context, **arrays, **parts).result(60).status

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(volume_of, context=context, settings=["compute.threads=1"], **{callback: stall})
        try:
            assert is_stalled.wait(60)
            assert status_of(settings=["projections.count=3"]) == REFUSED
            if callback == "should_cancel":
                assert status_of() == OK
            else:
                deadline = time.monotonic() + 0.3
                assert status_of(should_cancel=lambda: time.monotonic() > deadline) == CANCELLED
        finally:
            may_go_on.set()
        assert np.array_equal(first.result(), commands_volume())
    library.load().fdk_context_destroy(context)


def process_state():
    """The signals that are caught, ignored or blocked, and the open files."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return [line for line in lines if line.startswith(("SigCgt", "SigIgn", "SigBlk"))], os.listdir(
        "/proc/self/fd"
    )


@pytest.mark.host_only
def test_the_process_is_left_as_it_was(folder):
    config = save_scan(folder)
    # The C library installs a handler of its own along with a process's first thread.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
    before = process_state()
    assert reconstruct(config).status == OK
    volume_of()
    assert process_state() == before


def run_script(script, folder, *launcher):
    """In a new Python process, which can import `library`."""
    variables = {"PYTHONPATH": str(Path(__file__).parent), "FDK_PROGRAM": program.PATH}
    return launch(*launcher, sys.executable, "-B", "-c", script, folder=folder, **variables)


def test_the_callers_own_use_of_libtiff_is_left_alone(folder):
    """Before 4.5, libtiff has one error handler for the whole process."""
    script = """import ctypes, library, pathlib
assert library.reconstruct(pathlib.Path("config.json")).status == library.OK
tiff = ctypes.CDLL(next(line.split()[-1] for line in open("/proc/self/maps") if "/libtiff.so" in line))
assert not tiff.TIFFOpen(b"config.json", b"r")"""
    save_scan(folder)
    done = run_script(script, folder)
    assert (done.returncode, "Not a TIFF" in done.stderr) == (0, True), done.stderr


@needs_mpi
def test_ranks_share_one_job_and_a_second_is_refused(folder):
    script = """import library, os, pathlib
outcomes = [library.reconstruct(pathlib.Path("config.json"), options=library.MPI_RANKS) for _ in range(2)]
os.write(1, f"{outcomes[0].status} {bool(outcomes[0].result)} {outcomes[1].status}\\n".encode())"""
    save_scan(folder)
    done = run_script(script, folder, *MPIRUN, 2)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [f"{OK} False {REFUSED}", f"{OK} True {REFUSED}"]
    assert np.array_equal(read_stack(folder / "volume.tif"), commands_volume())


@pytest.fixture
def decimal_comma(folder, monkeypatch):
    """A locale of its own making, since machines have few installed."""
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    characters = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128))
    (folder / "ascii").write_text(
        f"<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n{characters}END CHARMAP\n"
    )
    (folder / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    subprocess.run(
        ["localedef", "-c", "-f", "./ascii", "-i", "./source", "./comma"], cwd=folder, capture_output=True
    )
    monkeypatch.setenv("LOCPATH", str(folder))
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.host_only
@pytest.mark.usefixtures("decimal_comma")
def test_the_callers_locale_changes_nothing(folder):
    (folder / "angles.txt").write_text("\n".join(map(str, GEOMETRY["angles_deg"])))
    config = save_scan(folder, geometry={**GEOMETRY, "angles_deg": "angles.txt"})
    outcome = reconstruct(config, settings=["filter.cutoff=0.75", f"output.path={folder}/volume.nrrd"])
    assert outcome.status == OK, outcome.error
    stored = (folder / "volume.nrrd").read_bytes()
    wanted = commands_volume("filter.cutoff=0.75")
    assert stored.endswith(wanted.tobytes())
    assert b"(0.25,0,0)" in stored[:1000]
    assert outcome.result["geometry"]["axis_offset_px"] == 1.5
    assert locale.localeconv()["decimal_point"] == ","


@pytest.fixture
def cupy():
    if program.DEVICE != "gpu":
        pytest.skip("needs a GPU")
    return pytest.importorskip("cupy")


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("float32", []),
        ("float32", ["compute.slabs=3", "compute.devices=[0,0]"]),
        ("float32", ["projections.crop=[0,3,0,2]", "projections.every=2", "compute.lanes=1"]),
        ("float32", ["projections.bin=2"]),
        ("float32", ["compute.devices=cpu"]),
        ("uint16", ["output.type=uint16"]),
    ],
)
@pytest.mark.parametrize("layout", ["packed", "sinograms", "padded"])
def test_arrays_on_the_gpu(cupy, dtype, settings, layout):
    layouts = {
        "packed": lambda array: array,
        "sinograms": lambda array: cupy.ascontiguousarray(array.transpose(1, 0, 2)).transpose(1, 0, 2),
        "padded": lambda array: cupy.pad(array, 3)[3:-3, 3:-3, 3:-3],
    }
    arrays = {**scan(), "volume": np.full(SHAPE, 77, dtype)}
    arrays = {role: layouts[layout](cupy.asarray(array)) for role, array in arrays.items()}
    volume_of(settings=settings, **arrays)
    assert np.array_equal(arrays["volume"].get(), commands_volume(*settings))


def test_the_callers_stream_is_awaited(cupy):
    """The array is written behind a kernel that waits for half a second."""
    code = 'extern "C" __global__ void wait() { for (long long t = clock64(); clock64() - t < 1000000000;); }'
    wait = cupy.RawKernel(code, "wait")
    wanted = commands_volume()
    ready = cupy.asarray(scan()["projections"])
    for slow_role in ("projections", "volume"):
        arrays = {"projections": ready.copy(), "volume": cupy.zeros(SHAPE, "float32")}
        arrays[slow_role].fill(1)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            wait((1,), (1,), ())
            arrays[slow_role][...] = ready if slow_role == "projections" else 5
        volume_of(**{**arrays, slow_role: describe(arrays[slow_role], stream.ptr)})
        stream.synchronize()
        assert np.array_equal(arrays["volume"].get(), wanted)
