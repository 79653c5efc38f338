"""Whatever a power cut leaves of a real run, the old result is safe and --resume ends the job."""

import platform
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from journal_file import COMMIT_RECORD, finished_slices, read_journal
from long_job import OUTPUTS, clear, computed_slices, files_in, output_of, write_job
from program import PATH, call, report_of
from traced_disk import Recording, can_trace

pytestmark = [pytest.mark.host_only, pytest.mark.skipif(not can_trace(), reason="strace does not work here")]

KERNEL = tuple(int(number) for number in re.findall(r"\d+", platform.release())[:2])
SLICES = 8
VOLUME = {"size": [20, 20, SLICES], "voxel_mm": [1.3, 1.3, 2], "center_mm": [0, 0, 0.3]}
OLD = "--set=filter.window=hann"
# A file system that cannot be identified is treated like a network's, where each file is synced by itself.
NO_BULK_SYNC = "-einject=fstatfs:error=ENOSYS"


@pytest.fixture(autouse=True)
def without_leak_check(monkeypatch):
    """LeakSanitizer does not work under strace."""
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")


def visible_files(folder, names):
    """While a .vgi is replaced, the old header may name its voxels by their second name."""
    files = files_in(folder)
    if b"v.vol.replaced" in files.get("v.vgi", b""):
        files["v.vgi"] = files["v.vgi"].replace(b".replaced", b"")
        files["v.vol"] = files.get("v.vol.replaced")
    return {name: data for name, data in files.items() if name in names}


class Trial:
    """The run is recorded on a disk, where no file is written through a mapping, and resumed in memory."""

    def __init__(self, kind, on_disk, in_memory, strace_options):
        self.config = write_job(on_disk, {**OUTPUTS[kind], "report": False}, VOLUME, slabs=4)
        self.out = output_of(self.config).parent
        report_of(self.config, OLD)
        self.old = files_in(self.out)
        self.recording = Recording(self.out, [PATH, self.config, "--overwrite"], *strace_options)
        self.new = files_in(self.out)
        assert self.new != self.old
        self.nodes = {path.stat().st_ino: self.recording.find(path) for path in self.out.iterdir()}
        shutil.copytree(on_disk, in_memory, dirs_exist_ok=True)
        self.config = in_memory / self.config.name
        self.out = output_of(self.config).parent
        self.cut(self.recording.moments[-1], lambda change: True)
        assert files_in(self.out) == self.new, "the recording lacks something"

    def cut(self, *arguments):
        clear(self.config)
        paths = self.recording.rebuild(self.out, *arguments)
        # A real disk would have kept the inodes that the commit record names.
        journal = read_journal(output_of(self.config))
        if journal and journal.holds(journal.slice_count, COMMIT_RECORD):
            for offset in (8, 16):
                inode = int.from_bytes(journal.slot(journal.slice_count)[offset : offset + 8], "little")
                if path := paths.get(self.nodes.get(inode)):
                    journal.change(journal.slice_count, "<Q", offset, path.stat().st_ino)

    def shows_a_whole_result(self):
        return visible_files(self.out, {**self.old, **self.new}) in (self.old, self.new)


@pytest.fixture
def trial_of():
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as disk,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
    ):
        yield lambda kind, *options: Trial(kind, Path(disk).resolve(), Path(memory), options)


def is_of_journal(change):
    return change.names is not None or change.node.first_name.endswith(".resume")


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["slices", "tiff", "tiff-deflated", "nifti-gzip", "vgi", "zarr"])
def test_cuts_all_through_a_run(trial_of, kind, figure):
    trial = trial_of(kind)
    dice = random.Random(kind)
    losses = {
        "all is kept, as after SIGKILL": lambda change: True,
        "nothing is kept": lambda change: False,
        "the journal is kept": is_of_journal,
        "some is kept": lambda change: dice.random() < 0.6,
        "only the last change is kept": lambda change: change.time == moment,
    }
    moments = trial.recording.moments
    cuts = [(moment, loss) for moment in moments for loss in losses]
    kept_counts = set()
    cuts = dice.sample(cuts, 50) + [(moment, next(iter(losses))) for moment in moments[-14:]]
    if kind in ("tiff-deflated", "nifti-gzip"):  # closing up the slices must keep its order at every step
        cuts += [(moment, "only the last change is kept") for moment in moments[-50:]]
    for moment, loss in cuts:
        what = f"after call {moment}, {loss}"
        trial.cut(moment, losses[loss])
        assert trial.shows_a_whole_result(), what
        kept = len(finished_slices(output_of(trial.config)))
        kept_counts.add(kept)
        assert computed_slices(report_of(trial.config, "--resume", "--overwrite")) <= SLICES - kept, what
        assert files_in(trial.out) == trial.new, what
    assert {0, SLICES} <= kept_counts
    figure(len(moments), "moments")


@pytest.mark.parametrize("options", [[], [NO_BULK_SYNC]], ids=["in bulk", "file by file"])
@pytest.mark.parametrize("kind", ["slices", "zarr"])
def test_a_folder_is_on_the_disk_before_the_journal_says_so(trial_of, kind, options):
    trial = trial_of(kind, *options)
    changes = trial.recording.changes
    # The cuts come right after each write to the journal's slots, and keep nothing else that is unsynced.
    slots = [c for c in changes if c.node.first_name.endswith(".resume") and len(c.data or b"") == 128]
    assert len(slots) == 5, "four slabs and the commit record"
    for slot in slots:
        trial.cut(slot.time, lambda change: change.node is slots[0].node)
        kept = len(finished_slices(output_of(trial.config)))
        assert kept > 0
        assert computed_slices(report_of(trial.config, "--resume", "--overwrite")) == SLICES - kept
        assert files_in(trial.out) == trial.new


def calls_of(config, names):
    """The names of those system calls in a run, in their order."""
    log = config.with_name("calls.txt")
    command = ["strace", "-f", "--seccomp-bpf", f"-etrace={names}", f"-o{log}", PATH, config]
    subprocess.run(command, check=True, capture_output=True)
    return re.findall(r"^\d+ +(\w+)\(", log.read_text(), re.MULTILINE)


@pytest.mark.skipif(KERNEL < (5, 8), reason="syncfs() does not report failures here")
@pytest.mark.parametrize("kind", ["slices", "zarr", "tiff", "nifti-gzip"])
def test_syncs_are_few_and_writing_back_starts_early(kind, figure):
    volume = {"size": [8, 8, 512], "voxel_mm": [2, 2, 0.03]}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        config = write_job(Path(memory), {**OUTPUTS[kind], "report": False}, volume, slabs=4)
        calls = calls_of(config, "fsync,fdatasync,syncfs,sync,sync_file_range")
    syncs = [name for name in calls if name != "sync_file_range"]
    figure(len(syncs), "syncs")
    # Three for each slab and about ten at the end. Compressed slices are moved in up to 32 synced batches.
    assert 3 <= len(syncs) <= 3 * 4 + 10 + (2 * 32 if kind == "nifti-gzip" else 0)
    assert calls[0] == "sync_file_range"


def test_the_check_fails_without_the_voxels_sync(trial_of):
    trial = trial_of("tiff")
    for moment in trial.recording.moments:
        trial.cut(moment, is_of_journal, lambda change: change.data is None or is_of_journal(change))
        if finished_slices(output_of(trial.config)):
            break
    # The file has its length, and only the voxels are lost.
    with open(f"{output_of(trial.config)}.partial", "ab") as file:
        file.truncate(len(trial.new["v.tif"]))
    assert report_of(trial.config, "--resume")["earlier_slices"] > 0
    assert files_in(trial.out) != trial.new


def tampered(config, *injections):
    options = [f"-einject={injection}" for injection in injections]
    command = ["strace", "-f", "-o/dev/null", *options, PATH, config, "--overwrite"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("moment", ["rename:signal=KILL:when=2", "unlink:signal=KILL:when=2"])
def test_a_kill_where_folders_cannot_be_exchanged_at_once(folder, moment):
    config = write_job(folder, OUTPUTS["slices"], VOLUME)
    report_of(config)
    wanted = {**files_in(folder / "out"), "v/notes.txt": b"mine"}
    report_of(config, OLD, "--overwrite")
    (output_of(config) / "notes.txt").write_text("mine")
    assert tampered(config, "renameat2:error=EINVAL", moment).returncode == -9
    assert list(folder.glob("out/v.old-*"))
    assert computed_slices(report_of(config, "--resume")) == 0
    assert files_in(folder / "out") == wanted


@pytest.mark.sampled
@pytest.mark.parametrize("links", [[], ["link:error=EPERM"]], ids=["hard links", "no hard links"])
def test_a_vgi_is_whole_at_every_step_of_its_replacement(folder, links):
    config = write_job(folder, OUTPUTS["vgi"], VOLUME)
    report_of(config)
    new = files_in(folder / "out")
    for step in (1, 2, 3):
        report_of(config, OLD, "--overwrite")
        old = files_in(folder / "out")
        assert tampered(config, *links, f"rename:error=EIO:when={step}").returncode == 1
        assert {name: files_in(folder / "out")[name] for name in old} == old
        assert tampered(config, *links, f"rename:signal=KILL:when={step}").returncode == -9
        assert visible_files(folder / "out", old) == old
        report_of(config, "--overwrite" if step % 2 else "--resume")
        assert files_in(folder / "out") == new


def test_a_config_that_lags_does_not_pass_for_the_new_results(folder):
    config = write_job(folder, OUTPUTS["nrrd"], VOLUME)
    report_of(config, OLD)
    old = files_in(folder / "out")
    assert tampered(config, "rename:signal=KILL:when=2").returncode == -9
    assert output_of(config).read_bytes() != old["v.nrrd"]
    assert tampered(config, "fsync:error=EIO:when=3+").returncode == 1
    report_of(config, OLD, "--resume", "--overwrite")
    assert files_in(folder / "out") == old


@pytest.mark.parametrize("kind", ["nrrd", "zarr"])
def test_a_failed_sync_vouches_for_nothing(folder, kind):
    config = write_job(folder, OUTPUTS[kind], VOLUME)
    done = tampered(config, "fsync,syncfs:error=EIO:when=1")
    assert done.returncode == 1 and "cannot sync" in done.stderr
    assert files_in(folder / "out") == {}


@pytest.mark.parametrize(("kind", "call_name"), [("zarr", "mkdir"), ("nifti-gzip", "fsync")])
def test_a_signal_is_heard_while_the_volume_is_completed(folder, kind, call_name):
    config = write_job(folder, OUTPUTS[kind], VOLUME)
    report_of(config)
    wanted = files_in(folder / "out")
    clear(config)
    # Only completing makes the pyramid's folders, and only it syncs the file from the main thread.
    output = output_of(config)
    watched = ["-f", f"-P{output}.partial/1"] if kind == "zarr" else [f"-P{output}.partial"]
    command = ["strace", *watched, "-o/dev/null", f"-einject={call_name}:signal=TERM:when=1", PATH, config]
    done = subprocess.run([*command, "--set=compute.threads=1"], capture_output=True, text=True)
    assert done.returncode == 143 and f"{SLICES} of {SLICES} slices are kept" in done.stderr
    done = call(config, "--resume")
    assert done.returncode == 0 and "plan:    0 slabs" in done.stderr
    assert files_in(folder / "out") == wanted
