"""Runs the commands and configs that the README and docs/ show, and checks their names and links."""

import json
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import doc_scans
import program
import pytest
from doc_pages import EXAMPLES, PAGES, SOURCE, Page, commands_of
from launchers import mpi_environment, needs_mpi

pytestmark = pytest.mark.host_only

RUN = re.compile(r"(build/)?fdkrecon\b|mpirun .*fdkrecon|cp ")
# Of these, only the options, variables and paths are checked.
NOT_RUN = {
    r"scripts/|\.ci/run": "they install packages and build; CI runs them, and this test within them",
    r"cmake|cpack|cd build|tar ": "tests/package builds, packs, unpacks and installs",
    r"(sudo )?apt|micromamba|pip|debootstrap": "they change the machine, and need the network",
    r"ctest|python3 -m pytest": "this test is among those that they run",
    r"(python3 )?bench/": "full size takes minutes or a GPU; test_benchmark.py and the test below run small",
    r"compute-sanitizer|nsys|ncu|nvidia-smi": "they need a GPU",
    r"sbatch|srun": "test_slurm.py runs both scripts under a Slurm of its own",
}
# What the synopses' capitals stand for.
OPERANDS = {
    "CONFIG...": "monday/first.json monday/second.json",
    "simulate CONFIG": "simulate data-samples/short-scan.json",
    "CONFIG": "config.json",
    "PATH": "bolt",
    "FOLDER": "scan",
    "FILE": "scan.mha",
    "A B": "volume.nrrd reference.tif",
}
INSTALLED_SAMPLES = "/usr/share/fdkrecon/samples/"
PAGES_WITH_OTHERS_WORDS = {"geometry.md", "install.md", "scanner-files.md"}
OTHER_PROGRAMS_OPTIONS = {"--gpus", "--nv", "--mpi", "--bind-to", "--gpus-per-task", "--array", "--all"}
SOURCE_FOLDERS = (
    "app bench cmake config core docs examples io kernels packaging recon report scripts tests .ci"
)


@cache
def program_words(kind):
    lines = map(str.split, program.call("--help", "words").stdout.splitlines())
    return {words[1]: words[2:] for words in lines if words[0] == kind}


@cache
def source_text():
    paths = [path for name in SOURCE_FOLDERS.split() if name != "docs" for path in (SOURCE / name).rglob("*")]
    paths = [path for path in [*paths, SOURCE / "CMakeLists.txt"] if path.is_file() and path.suffix != ".pyc"]
    return "\n".join(path.read_text(errors="replace") for path in paths if path.name != "test_docs.py")


@cache
def source_words():
    return set(re.findall(r"\w+", source_text()))


def bare(command):
    return re.sub(r"^([A-Z_]+=\S* +)+", "", command)


def is_run(command):
    """A command that lacks its operand is only a mention."""
    words = bare(command).split()
    is_mention = len(words) == 1 or (len(words) == 2 and words[1] in program_words("command"))
    return bool(RUN.match(bare(command))) and (not is_mention or words[-1] == "devices")


def is_excused(command):
    return any(re.match(pattern, bare(command)) for pattern in NOT_RUN)


def script_of(example):
    if example.language == "console":
        return "\n".join(line[2:] for line in example.text.splitlines() if line.startswith("$ "))
    return example.text if example.language in ("sh", "inline") else ""


def cases(examples):
    """Each text once, under its first place."""
    unique = {(example.language, example.text): example for example in reversed(examples)}
    return [
        pytest.param(example, id=example.place, marks=[needs_mpi] if "mpirun" in example.text else [])
        for example in reversed(unique.values())
    ]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    doc_scans.make_scans(folder)
    return folder


@pytest.fixture
def desk(scans, folder):
    doc_scans.copy_scans(scans, folder)
    return folder


def run_script(script, folder):
    for word, operand in OPERANDS.items():
        script = script.replace(f" {word}", f" {operand}")
    environment = mpi_environment(
        CUDA_VISIBLE_DEVICES="",
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
    )
    printed = ""
    for part in re.split(r"(?<=nulls\n)", script.replace(INSTALLED_SAMPLES, "data-samples/") + "\n"):
        done = subprocess.run(
            ["bash", "-euc", f"exec 2>&1\n{part}"],
            cwd=folder,
            env=environment,
            capture_output=True,
            timeout=200,
        )
        printed += done.stdout.decode()
        assert done.returncode == 0, f"{part}\n{printed}"
        if part.endswith("nulls\n"):
            doc_scans.fill_in(folder / re.findall(r"> (\S+)", part)[-1])
    return printed


def labels_of(output):
    """How each line starts, up to its value."""
    return {
        re.split(r"  | [-\d]|(?<=[^e]:) |(?<=scan:)|(?<=volume:)| =", line)[0] for line in output.splitlines()
    }


@pytest.mark.parametrize(
    "example", cases([e for e in EXAMPLES if any(map(is_run, commands_of(script_of(e))))])
)
def test_commands_run(example, desk):
    script = script_of(example)
    for command in filter(is_excused, commands_of(script)):
        script = script.replace(command, "true")
    printed = run_script(script, desk)
    if example.language == "console":
        shown = "\n".join(line for line in example.text.splitlines() if not line.startswith(("$ ", "...")))
        assert labels_of(shown) <= labels_of(printed)
    for written in re.findall(r"# writes (\S+)", script):
        assert (desk / written).exists()


def full_name(name):
    """A key's dotted name, from any unambiguous end of it."""
    keys = program_words("key")
    found = [name] if name in keys else [key for key in keys if key.endswith(f".{name}")]
    return found[0] if len(found) == 1 else None


def config_of(text):
    """A fragment takes the place of its keys in a whole config."""
    if text.startswith("{"):
        return json.loads(text)
    config = json.loads(json.dumps(doc_scans.CONFIG))
    for name, value in json.loads(f"{{{text}}}").items():
        assert full_name(name), f"{name} is no key"
        section, _, leaf = full_name(name).partition(".")
        config[section] = config.get(section, {}) | ({leaf: value} if leaf else value)
    return config


def run_config(text, folder):
    config = config_of(text)
    doc_scans.provide_for(config, folder)
    path = folder / "shown.json"
    if "simulation" in config:
        config["projections"] = {"files": "simulated/*.tif", "count": doc_scans.VIEWS}
        config["geometry"]["pixel_mm"] = 2
        config["simulation"].setdefault("detector", [64, 48])
    doc_scans.save_json(path, config)
    if "simulation" in config:
        program.report_of("simulate", path)
    assert Path(program.report_of(path, "--set", "compute.devices=cpu")["output"]).exists()


@pytest.mark.parametrize("example", cases([e for e in EXAMPLES if e.language == "json"]))
def test_configs_run(example, desk):
    run_config(example.text, desk)


def settings_of(text):
    """What some words in backquotes would set, as KEY=VALUE."""
    if text.startswith("--set "):
        return [word for word in shlex.split(text)[1::2] if "=" in word and word != "KEY=VALUE"]
    if text.startswith('{"'):
        members = json.loads(text)
        first = next(iter(members))
        scope = next(key for key in program_words("key") if key.endswith(f".{first}")).rpartition(".")[0]
        return [f"{scope}={text}"] if scope.count(".") else [f"{scope}.{k}={v}" for k, v in members.items()]
    match = re.fullmatch(r'"?([a-z_.]+)"?(?: ?=|:) ?(.+)', text)
    return [f"{full_name(match[1]) or match[1]}={match[2]}"] if match else []


def setting_faults(text, scans):
    """The config is read before the scan, so a setting that is taken gets as far as a missing scan."""
    for setting in settings_of(text):
        told = program.call(
            "check", scans / "config.json", "--set", setting, "--set", "projections.files=absent"
        )
        if not re.search(r"projections\.files: .*absent", told.stderr):
            yield told.stderr


def name_faults(text):
    for path in re.findall(
        rf"(?<![\w/.-])(?:{SOURCE_FOLDERS.replace(' ', '|')}|data-samples)/[\w./*-]*", text
    ):
        is_made_by_demo = path == "data-samples/shepp-logan/"
        if not is_made_by_demo and not list(SOURCE.glob(path.rstrip("/."))):
            yield f"there is no {path}"
    for name in re.findall(r"(?<![\w/])test_\w+\.(?:py|c)\b", text):
        if not list(SOURCE.glob(f"tests/*/{name}")):
            yield f"there is no {name}"
    sections = "|".join(key for key in program_words("key") if "." not in key)
    for key in re.findall(rf"(?<![\w/.-])(?:{sections})(?:\.\w+)+", text):
        if key not in program_words("key") and not re.search(r"\.(tif|nrrd|md|json|txt|h|c)\b", key):
            yield f"{key} is no key"
    for name in re.findall(r"FDK\w+|^(?:struct|enum) (?=\w+$)|^\w+(?=\(\)$)", text):
        name = text.split()[1] if name.endswith(" ") else name
        if name not in source_words():
            yield f"the code has no {name}"


def ctest_names():
    lists = Path(program.PATH).parent.glob("tests/**/CTestTestfile.cmake")
    return [name for path in lists for name in re.findall(r"add_test\(\W*(\w+)", path.read_text())]


def option_faults(command):
    words = bare(command).split()
    options = [word.split("=")[0].strip("[") for word in words if re.match(r"--[a-z]", word)]
    script = next((SOURCE / word for word in words if re.fullmatch(r"bench/\w+\.py|\S+\.sbatch", word)), None)
    if script and script.exists():
        known = re.findall(r'(?:"|#SBATCH )(--[a-z-]+)', script.read_text())
    elif words[0] == "fdkrecon" and len(words) > 1:
        known = program_words("options").get(words[1], program_words("options")["-"])
    elif words[0].startswith("--"):
        known = OTHER_PROGRAMS_OPTIONS.union(*program_words("options").values())
        known |= set(re.findall(r'"(--[a-z-]+)"', "".join(p.read_text() for p in SOURCE.glob("bench/*.py"))))
    elif words[0] in ("cmake", "cpack", "ctest") and options:
        known = re.findall(
            r"--[a-z-]+", "".join(map(help_of, [words[0], "cmake --install", "cmake --build"]))
        )
    else:
        known = options
    yield from (f"{option} is no option" for option in options if option not in known)
    if words[0] == "ctest" and "-R" in words and ctest_names():
        pattern = words[words.index("-R") + 1].strip("'")
        if not any(re.search(pattern, name) for name in ctest_names()):
            yield f"no test matches {pattern}"


@cache
def help_of(command):
    words = command.split()
    done = subprocess.run(words + ["--help"] * (len(words) == 1), capture_output=True, text=True)
    return done.stdout + done.stderr


def faults_of(page, scans):
    for path, anchor in page.links():
        if not path.exists() or (anchor and anchor not in Page(path).anchors()):
            yield f"{page.path.name}: the link to {path.name}#{anchor} is broken"
    for example in page.examples():
        faults, commands = [*name_faults(example.text)], commands_of(script_of(example))
        faults += [fault for command in commands if bare(command) for fault in option_faults(command)]
        if example.language == "inline":
            faults += setting_faults(example.text, scans)
            is_ours = page.path.name not in PAGES_WITH_OTHERS_WORDS
            if is_ours and re.fullmatch(r"\w+", example.text) and example.text not in source_words():
                faults += [f"the code has no {example.text}"]
        elif example.language not in ("sh", "console", "json", "text"):
            faults += ["a block must be fenced as sh, console, json or text"]
        else:
            faults += [
                f"{c} is neither run nor in NOT_RUN" for c in commands if not (is_run(c) or is_excused(c))
            ]
        yield from (f"{example.place}: {fault}" for fault in faults)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)
def test_links_names_and_settings_hold(page, scans):
    faults = list(faults_of(page, scans))
    assert not faults, "\n".join(faults)


def test_every_page_and_picture_is_linked():
    assert set(SOURCE.glob("docs/*.md")) <= {path for path, _ in PAGES[0].links()}
    linked = {path for page in PAGES for path, _ in page.links()}
    assert {path for path in SOURCE.glob("docs/**/*") if path.is_file()} <= linked


def test_the_pictured_cures_work(folder):
    script = [sys.executable, "-B", SOURCE / "bench/pictures.py", "--parts", "symptoms"]
    told = subprocess.check_output([*script, "--program", program.PATH, "--into", folder], text=True)
    page = (SOURCE / "docs/troubleshooting.md").read_text()
    assert set(re.findall(r"with (\S+),", told)) == set(re.findall(r"\| With `(.*?)` \|", page))
    assert {path.name for path in folder.iterdir()} == set(re.findall(r"pictures/([^)]+)", page))


@pytest.mark.parametrize(
    "text",
    [
        "[a](absent.md)",
        "# Title\n[a](#titel)",
        "`geometry.axis_offset`",
        "`filter.window=hanning`",
        '`{"range": 360, "include_end": true}`',
        "`fdkrecon check --sweep`",
        "`--resumee`",
        "`bench/benchmark.py --jbos a`",
        "`sbatch --nodez=2 examples/slurm/one-volume.sbatch`",
        "`cmake -DFDK_CUDAA=ON`",
        "`io/absent.c`",
        "`ABSENT_TABLE`",
        "`struct absent_importer`",
        "```sh\nmake all\n```",
        "```\nfdkrecon config.json\n```",
        "Run:\n\n    fdkrecon config.json",
    ],
)
def test_a_mistake_is_found(text, scans, folder):
    (folder / "page.md").write_text(text)
    assert len(list(faults_of(Page(folder / "page.md"), scans))) == 1


def test_a_failing_example_is_found(desk):
    with pytest.raises(AssertionError, match="exists already"):
        run_script("fdkrecon config.json\nfdkrecon config.json\nfdkrecon --version", desk)
    with pytest.raises(AssertionError, match="corrections.rings.width"):
        run_config('"corrections": {"rings": {"width": 6}}', desk)
