"""The links, paths, keys and options that the README and docs/ name all exist."""

import json
import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

import doc_scans
import program
import pytest
from doc_commands import bare, full_name, is_excused, is_run, program_words, script_of
from doc_pages import PAGES, SOURCE, Page, commands_of

pytestmark = pytest.mark.host_only

BUILD = Path(program.PATH).parent
PAGES_WITH_OTHERS_WORDS = {"geometry.md", "install.md", "scanner-files.md"}
OTHER_PROGRAMS_OPTIONS = {"--gpus", "--nv", "--mpi", "--bind-to", "--gpus-per-task", "--array", "--all"}
SOURCE_FOLDERS = (
    "align api app bench cmake config core correct docs engine examples fit geometry include io job kernels "
    "methods os packaging python report run scan scripts tests .ci"
)


@cache
def source_text():
    paths = [path for name in SOURCE_FOLDERS.split() if name != "docs" for path in (SOURCE / name).rglob("*")]
    paths = [path for path in [*paths, SOURCE / "CMakeLists.txt"] if path.is_file() and path.suffix != ".pyc"]
    return "\n".join(path.read_text(errors="replace") for path in paths if path != Path(__file__).resolve())


@cache
def source_words():
    return set(re.findall(r"\w+", source_text()))


def settings_of(text):
    """What some words in backquotes would set, as KEY=VALUE."""
    if text.startswith("--set "):
        return [word for word in shlex.split(text)[1::2] if "=" in word and word != "KEY=VALUE"]
    if text.startswith('{"'):
        members = json.loads(text)
        first = next(iter(members))
        scopes = [key.rpartition(".")[0] for key in program_words("key") if key.endswith(f".{first}")]
        scope = min(scopes, key=lambda name: name != "geometry.angles_deg")
        return [f"{scope}={text}"] if scope.count(".") else [f"{scope}.{k}={v}" for k, v in members.items()]
    match = re.fullmatch(r'"?([a-z_.]+)"?(?: ?=|:) ?(.+)', text)
    return [f"{full_name(match[1]) or match[1]}={match[2]}"] if match else []


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    doc_scans.make_scans(folder)
    return folder / "config.json"


def setting_faults(text, config):
    """The config is read before the scan, so a setting that is taken gets as far as a missing scan."""
    for setting in settings_of(text):
        told = program.call("check", config, "--set", setting, "--set", "projections.files=absent")
        if not re.search(r"projections\.files: .*absent", told.stderr):
            yield told.stderr


def name_faults(text):
    for path in re.findall(
        rf"(?<![\w/.-])(?:{SOURCE_FOLDERS.replace(' ', '|')}|data-samples)/[\w./*-]*", text
    ):
        is_made_by_demo = path == "data-samples/shepp-logan/"
        is_users_scan = path.startswith("scan/") and not path.endswith((".c", ".h"))
        if not is_made_by_demo and not is_users_scan and not list(SOURCE.glob(path.rstrip("/."))):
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
    lists = BUILD.glob("tests/**/CTestTestfile.cmake")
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
    if words[0] == "ctest" and "-R" in words and (BUILD / "CMakeCache.txt").exists():
        pattern = words[words.index("-R") + 1].strip("'")
        if not any(re.search(pattern, name) for name in ctest_names()):
            yield f"no test matches {pattern}"


@cache
def help_of(command):
    words = command.split()
    done = subprocess.run(words + ["--help"] * (len(words) == 1), capture_output=True, text=True)
    return done.stdout + done.stderr


def faults_of(page, config):
    for path, anchor in page.links():
        if not path.exists() or (anchor and anchor not in Page(path).anchors()):
            yield f"{page.path.name}: the link to {path.name}#{anchor} is broken"
    for example in page.examples():
        faults, commands = [*name_faults(example.text)], commands_of(script_of(example))
        faults += [fault for command in commands if bare(command) for fault in option_faults(command)]
        if example.language == "inline":
            # On Python's page, KEY=VALUE is a keyword argument.
            if page.path.name != "python.md" or example.text.startswith("--set "):
                faults += setting_faults(example.text, config)
            is_ours = page.path.name not in PAGES_WITH_OTHERS_WORDS
            if is_ours and re.fullmatch(r"\w+", example.text) and example.text not in source_words():
                faults += [f"the code has no {example.text}"]
        elif example.language not in ("sh", "console", "json", "text", "c", "cmake", "python"):
            faults += ["a block must be fenced as sh, console, json, text, c, cmake or python"]
        else:
            faults += [
                f"{c} is neither run nor in NOT_RUN" for c in commands if not (is_run(c) or is_excused(c))
            ]
        yield from (f"{example.place}: {fault}" for fault in faults)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)
def test_links_names_and_settings_hold(page, config):
    faults = list(faults_of(page, config))
    assert not faults, "\n".join(faults)


def test_every_page_and_picture_is_linked():
    assert set(SOURCE.glob("docs/*.md")) <= {path for path, _ in PAGES[0].links()}
    linked = {path for page in PAGES for path, _ in page.links()}
    assert {path for path in SOURCE.glob("docs/**/*") if path.is_file()} <= linked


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
def test_a_mistake_is_found(text, config, folder):
    (folder / "page.md").write_text(text)
    assert len(list(faults_of(Page(folder / "page.md"), config))) == 1
