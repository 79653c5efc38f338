"""Files of angles as people save them give the volume that the list in the config gives."""

from functools import lru_cache

import numpy as np
import pytest
from phantoms import poses_of
from program import reconstruct, refusal, run, write_scan
from small_scan import GEOMETRY, INTEGRALS, VIEWS, VOLUME

pytestmark = pytest.mark.host_only

ANGLES = [-30.25 + 10 * view + view % 3 / 2 for view in range(VIEWS)]


def lines(pattern, end="\n"):
    return "".join(pattern.format(n=n, a=angle) + end for n, angle in enumerate(ANGLES, 1))


FILES = {
    "one a line": lines("{a}"),
    "CRLF and a byte-order mark": "\ufeff" + lines("{a}", "\r\n"),
    "CR": lines("{a}", "\r"),
    "no last line end": lines("{a}").strip(),
    "blank lines and comments": "# sample 7\n\n" + lines("  {a:+.3f} ", "\n\n") + "# end\n",
    "numpy": lines("{a:.18e}"),
    "header": "Angle (°)\n" + lines("{a}"),
    "index": lines("{n} {a}"),
    "index with a colon": "Proj\tAngle(deg)\r\n" + lines("{n}:\t{a:08.3f}", "\r\n"),
    "commas": "index,angle_deg,exposure_ms\n" + lines("{n},{a},250"),
    "quoted": '"file","theta"\n' + lines('"p{n}.tif","{a}"'),
    "tabs": "Angle\tTime\n" + lines("{a}\t{n}.5"),
    "decimal commas": lines("{a}").replace(".", ","),
    "semicolons and decimal commas": "Nr;Winkel\r\n" + lines("{n};{a}", "\r\n").replace(".", ","),
    "one line": ", ".join(map(str, ANGLES)),
    "JSON": str(ANGLES),
    "printed array": str(np.array(ANGLES)),
    "UTF-16": lines("{n}\t{a}", "\r\n").encode("utf-16"),
    "Latin-1": ("Angle [°]\n" + lines("{a}")).encode("latin-1"),
}


@lru_cache
def listed_volume():
    return reconstruct(INTEGRALS, {**GEOMETRY, "angles_deg": ANGLES}, volume=VOLUME).volume


def config_with(folder, content):
    (folder / "angles.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return write_scan(folder, INTEGRALS, {**GEOMETRY, "angles_deg": "angles.txt"}, volume=VOLUME)


@pytest.mark.parametrize("name", FILES)
def test_same_volume_as_the_list(name, folder):
    np.testing.assert_array_equal(run(config_with(folder, FILES[name])).volume, listed_volume())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines("{a}").replace("\n-0.25", "\nnan"), "line 4"),
        (lines("{a}").replace("\n-0.25", "\n-O.25"), "line 4"),
        (lines("{a}") + "330\n", "37 angles, but there are 36 images"),
        (lines("{a} {a}"), "which is the angle"),
        ("", "no numbers"),
    ],
    ids=["NaN", "letter", "one too many", "two columns", "empty"],
)
def test_doubtful_file_is_refused(content, cause, folder):
    message = refusal(config_with(folder, content))
    assert "angles.txt" in message
    assert cause in message


def test_mistyped_first_pose_is_not_taken_for_a_title(folder):
    config = write_scan(folder, INTEGRALS, {"vectors": poses_of(GEOMETRY)}, volume=VOLUME)
    _, rest = (folder / "poses.txt").read_text().split(" ", 1)
    (folder / "poses.txt").write_text("n/a " + rest)
    assert "line 1:" in refusal(config)
