"""The man pages as man shows them, and the completion in a real bash, against what the program takes."""

import os
import re
import subprocess

import program
import pytest
from installed import BUILD, SOURCE, needs, output_of

# From the parser's source and the table of keys, so that what the help text forgets is noticed too.
PARSER = (SOURCE / "app/options.c").read_text()
OPTIONS = set(re.findall(r'"(--[a-z-]+)=?"', PARSER))
COMMANDS = set(re.findall(r'\[COMMAND_\w+\] = "(\w+)"', PARSER))
KEYS = re.findall(r'\{"([\w.]+)", &kind_(\w+)', (SOURCE / "config/keys.c").read_text())

TAB, ALL_MATCHES = "\t", "\x1b*"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    assert {"--set", "--json"} < OPTIONS and "check" in COMMANDS and len(KEYS) > 50
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def page(prefix, name):
    variables = {"MANPATH": str(prefix / "share/man"), "MANWIDTH": "400", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        ["man", "--warnings=w", name], env={"PATH": os.defpath, **variables}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return " ".join(done.stdout.split())


@needs("man", "groff")
def test_the_man_page_has_every_command_option_and_variable(prefix):
    text = page(prefix, "fdkrecon")
    layers = ["os", "core", "kernels", "engine", "io", "config", "job", "run", "report", "api", "app"]
    sources = "".join(path.read_text() for layer in layers for path in (SOURCE / layer).rglob("*.h"))
    variables = re.findall(r'"(FDKRECON_\w+)"', sources)
    assert variables
    for name in [*OPTIONS, *variables, *(f"fdkrecon {command}" for command in COMMANDS)]:
        assert re.search(rf" {name}\b", text), name
    for line in program.call("--help").stdout.splitlines():
        assert " ".join(re.sub("^(Usage|Options|Exit status):", "", line).split()) in text


@needs("man", "groff")
def test_the_config_page_has_every_key(prefix):
    text = page(prefix, "fdkrecon-config")
    for name, _ in KEYS:
        assert f" {name} " in text
    meaning = "The cut-off frequency of the window, as a fraction of the Nyquist frequency."
    assert f"filter.cutoff {meaning} Value: a number above 0" in text
    assert "c1 p + c2 p^2" in text and not set("|`#") & set(text)


def typed(prefix, folder, lines):
    """What stands on bash's command line after each of the lines' keys. None of them is run."""
    log = folder.parent / f"{folder.name}.lines"
    log.write_text("")
    keys = f"source {prefix}/share/bash-completion/completions/fdkrecon\n"
    keys += f"""bind -x '"\\C-t": printf "%s\\n" "$READLINE_LINE" >>{log}; READLINE_LINE='\n"""
    keys += "".join(f"fdkrecon {line}\x14" for line in lines)
    variables = {
        "PATH": f"{prefix}/bin:{os.defpath}",
        "HOME": str(folder),
        "INPUTRC": "/dev/null",
        "HISTFILE": "",
    }
    output_of("bash", "--norc", "-i", input=keys + "\n", cwd=folder, env=variables, start_new_session=True)
    results = [line.removeprefix("fdkrecon ") for line in log.read_text().splitlines()]
    assert len(results) == len(lines)
    return results


def test_tab_completes(prefix, folder):
    (folder / "my scan.json").touch()
    (folder / "aligned-scans").mkdir()
    cases = {
        "sim": "simulate ",
        "--quiet dev": "--quiet devices ",
        "aligne": "aligned-scans/",
        "ali": "align",
        "my": "my\\ scan.json ",
        "check my": "check my\\ scan.json ",
        "check sim": "check sim",
        "a.json --ov": "a.json --overwrite ",
        "check --wat": "check --wat",
        "--set filter.cutoff=1 align --sw": "--set filter.cutoff=1 align --sweep ",
        "--help sch": "--help schema ",
        "--set geo": "--set geometry.",
        "--set sca": "--set scanner=",
        "--set filter.w": "--set filter.window=",
        "--set filter.window=she": "--set filter.window=shepp-logan ",
        "--set=filter.w": "--set=filter.window=",
        "--set=volume.mask=f": "--set=volume.mask=false ",
        "--set corrections.rings.w": "--set corrections.rings.width_px=",
        "--set geometry.axis_offset_px=au": "--set geometry.axis_offset_px=auto ",
        "--set output.path=aligne": "--set output.path=aligned-scans/",
        "compare --tolerance my": "compare --tolerance my",
    }
    assert dict(zip(cases, typed(prefix, folder, [line + TAB for line in cases]), strict=True)) == cases


def test_completion_offers_every_command_and_key(prefix, folder):
    scopes = sorted({name.rpartition(".")[0] for name, _ in KEYS} - {""})
    commands, *keys = typed(prefix, folder, [ALL_MATCHES, *(f"--set {s}.{ALL_MATCHES}" for s in scopes)])
    assert set(commands.split()) == COMMANDS
    assert set(re.findall(r"(\S+)=", " ".join(keys))) == {name for name, _ in KEYS if "." in name}


def test_completion_offers_just_the_options_that_a_command_takes(prefix, folder):
    commands = ["", *sorted(COMMANDS)]
    lines = typed(prefix, folder, [f"{command} --{ALL_MATCHES}" for command in commands])
    for command, line in zip(commands, lines, strict=True):
        paths = {"compare": ["a", "b"], "devices": []}.get(command, ["a"])
        for option in OPTIONS:
            value = {"--set": ["filter.cutoff=1"], "--tolerance": ["1"]}.get(option, [])
            arguments = [*command.split(), *(folder / path for path in paths), option, *value]
            is_taken = not re.search("cannot be used with|unknown option", program.call(*arguments).stderr)
            assert (option in line.split()) == is_taken, arguments
