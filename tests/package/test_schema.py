"""An independent validator with the schema must judge configs as the program does."""

import copy
import json
import random
import re

import pytest
from installed import SAMPLES, SOURCE
from program import call, write_scan
from small_scan import GEOMETRY, INTEGRALS, VOLUME
from vendor_folders import OPTIONS, WRITERS, Scan

jsonschema = pytest.importorskip("jsonschema")

SCHEMA = json.loads(call("--help", "schema").stdout)
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)

# Each key, with its form in words, from the reference: the schema has no say in what is tried.
FORMS = dict(re.findall(r"^\| `([\w.]+)` \| ([^|]*) \|", call("--help", "config").stdout, re.MULTILINE))
SECTIONS = sorted({name.split(".")[0] for name in FORMS})

# A schema can neither compare two values nor multiply them. The last rule is only left out.
BEYOND_A_SCHEMA = re.compile(
    r"probably swapped|a level above|in all$|all zeros|range: found \[[-\d.]+,[-\d.]+\];|would be ignored"
)

SHAPE = {"radii_mm": 5, "attenuation_per_mm": 0.02}
RIGID = {"source_to_axis_mm": 100, "source_to_detector_mm": 400, "pixel_mm": 1, "angles_deg": {"range": 360}}
GEOMETRIES = [
    RIGID,
    RIGID | {"angles_deg": {"step": 1}, "shifts_px": [0, 1]},
    {"vectors": [[1] * 12]},
    {"matrices": "m.txt", "pixel_mm": 1},
]
ODD_VALUES = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        2.0,
        0.5,
        "",
        "1",
        "auto",
        "cpu",
        "a.tif",
        "C:\temp",
        "as-given",
        {},
        {"_a": None},
    ),
    *(
        [],
        [1],
        [1, 2],
        [2, 1.5],
        [1, 2, 3],
        [0, 0, 0],
        [1, 2, 3, 4],
        [1] * 9,
        [1] * 65,
        ["a"],
        ["cpu", 0],
        [None],
    ),
    *(
        [[1] * 12],
        [[1] * 11],
        [SHAPE],
        [{}],
        {"step": 1},
        {"step": 1, "range": 9},
        {"size": [4, 4]},
        {"count": 4},
    ),
]


def values_for(name):
    """The words that the reference names, and numbers on and beside each of its bounds."""
    form = FORMS.get(name, "")
    words = re.findall(r'"([\w-]+)"', form)
    bounds = [float(bound) for bound in re.findall(r"(?<![\w.])-?\d[\d.]*(?:e[-+]\d+)?", form)]
    numbers = [bound + step for bound in bounds for step in (-1, 0, 1)] + [1.5] * bool(bounds)
    length = form[: form.find("]")].count(",", form.find("[")) + 1 if "[" in form else 0
    lists = [[1] * (length - 1) + [number] for number in numbers if length]
    words += ["a.tif"] * bool(re.search("path|file", form)) + [True] * ("true" in form)
    lists += [[1] * length] * (length > 0) + [[1]] * ("list" in form)
    return [*words, "Auto", *numbers, *lists, *(row[::-1] for row in lists)]


def place_of(config, name):
    """The object that holds the key, made where it is missing, and the key's last part."""
    *scopes, leaf = name.split(".")
    for scope in scopes:
        start = {"phantom": [dict(SHAPE)], "raw": {"size": [4, 4]}, "windows": {"count": 4}}.get(scope, {})
        if not config.get(scope) or type(config[scope]) is not type(start):
            config[scope] = start
        if scope == "phantom" and not isinstance(config[scope][0], dict):
            config[scope] = start
        config = config[scope][0] if scope == "phantom" else config[scope]
    return config, leaf


def config_with(settings, geometry=RIGID):
    config = {"projections": {"files": "absent/*.tif"}, "geometry": copy.deepcopy(geometry)}
    for name, value in settings:
        place, leaf = place_of(config, name)
        place[leaf] = copy.deepcopy(value)
        if value is ...:
            del place[leaf]
    return config


def agree(config, folder):
    """Whether the program accepts it. `align` needs the fewest keys, and stops at the missing scan."""
    path = folder / "config.json"
    path.write_text(json.dumps(config))
    done = call("align", path)
    assert done.returncode == 2, done.stderr
    is_accepted = f"error: {path}: " not in done.stderr
    if not BEYOND_A_SCHEMA.search(done.stderr):
        assert VALIDATOR.is_valid(config) == is_accepted, (config, done.stderr)
    return is_accepted


def test_it_is_a_schema():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert jsonschema.validators.validator_for(SCHEMA, None) is jsonschema.Draft7Validator


# The schema is generated from one table of keys, so every third key shows most faults.
KEYS = [pytest.param(name, marks=[pytest.mark.slow] * (i % 3 != 0)) for i, name in enumerate(FORMS)]


@pytest.mark.parametrize("name", [*SECTIONS, *KEYS])
def test_each_key(name, folder):
    odd = random.Random(name).sample(ODD_VALUES, 4)
    usual = [1, RIGID.get(name.removeprefix("geometry."), config_with([]).get(name, {}))]
    verdicts = {
        agree(config_with([(name, value)]), folder) for value in [..., *values_for(name), *odd, *usual]
    }
    assert True in verdicts
    assert not agree(config_with([(name, [[[]]])]), folder)
    assert not agree(config_with([(name + "z", 1)]), folder)


def test_each_form_of_the_keys_that_have_many(folder):
    for name, form in FORMS.items():
        if re.search("list|object|false$", form) and form != "true or false" or name == "output.range":
            geometry = {"pixel_mm": 1} if name in ("geometry.vectors", "geometry.matrices") else RIGID
            verdicts = {agree(config_with([(name, value)], geometry), folder) for value in ODD_VALUES}
            assert verdicts == {True, False}, name


def test_seeded_mixtures(folder):
    chance = random.Random(1)
    names = [*FORMS, *(name for name in FORMS if name.startswith("geometry.") for _ in range(5))]
    accepted = 0
    for _ in range(300):
        settings = []
        for name in chance.sample(names, chance.randint(1, 3)):
            note = name.rpartition(".")[0] + chance.choice(["._note", ".$schema"])
            settings += [
                (name, chance.choice([..., ..., 1, *values_for(name)[:3], chance.choice(ODD_VALUES)]))
            ]
            settings += [(note, chance.choice(ODD_VALUES))] * (chance.random() < 0.3)
        accepted += agree(config_with(settings, chance.choice(GEOMETRIES)), folder)
    assert 60 < accepted < 240


def test_samples_and_the_readme():
    shown = re.findall(r"```json\n(.*?)```", (SOURCE / "README.md").read_text(), re.DOTALL)
    assert SAMPLES
    for text in [*shown, *(sample.read_text() for sample in SAMPLES)]:
        VALIDATOR.validate(json.loads(text))


def test_a_saved_config(folder):
    corrections = {"zingers": True, "rings": True, "beam_hardening": [1, 0.1]}
    config = write_scan(folder, INTEGRALS, GEOMETRY, volume=VOLUME, corrections=corrections)
    assert call(config).returncode == 0
    VALIDATOR.validate(json.loads((folder / "volume.tif.config.json").read_text()))


def test_a_draft_is_flagged_just_where_it_is_to_be_filled_in(folder):
    write_scan(folder, INTEGRALS, GEOMETRY).unlink()
    draft = json.loads(call("init", folder).stdout)
    flagged = {".".join(error.path) for error in VALIDATOR.iter_errors(draft)}
    assert flagged == {f"geometry.{name}" for name in RIGID}
    draft["geometry"] |= RIGID
    VALIDATOR.validate(draft)


@pytest.mark.parametrize("write", WRITERS)
def test_a_scanner_fills_in_what_is_absent_or_null(write, folder):
    scanner = write(folder, Scan())
    sparse = {
        "scanner": str(scanner),
        "output": None,
        "geometry": {"pixel_mm": None, "angles_deg": {"start": 5}},
    }
    for config in (json.loads(call("init", scanner).stdout), sparse):
        (folder / "config.json").write_text(json.dumps(config))
        done = call("check", folder / "config.json", *OPTIONS, "--set=compute.devices=cpu")
        assert done.returncode == 0, done.stderr
        VALIDATOR.validate(config)
    for fault in ({"filter": {"windw": "hann"}}, {"volume": {"mask": "no"}}):
        assert not VALIDATOR.is_valid(sparse | fault)
