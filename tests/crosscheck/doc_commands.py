"""Which of the words in the docs are commands and keys, and which commands are run."""

import re
from functools import cache

import program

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


@cache
def program_words(kind):
    lines = map(str.split, program.call("--help", "words").stdout.splitlines())
    return {words[1]: words[2:] for words in lines if words[0] == kind}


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


def full_name(name):
    """A key's dotted name, from any unambiguous end of it."""
    keys = program_words("key")
    found = [name] if name in keys else [key for key in keys if key.endswith(f".{name}")]
    return found[0] if len(found) == 1 else None
