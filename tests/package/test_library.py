"""The installed C library builds the example, and exports nothing but its header's functions."""

import os
import re

import pytest
from installed import BUILD, SOURCE, needs, output_of

EXAMPLE = SOURCE / "examples/library"
pytestmark = needs("cmake", "cc", "pkg-config", "nm")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed, as a bundle would be."""
    folder = tmp_path_factory.mktemp("library")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first", "--component", "program")
    return (folder / "first").rename(folder / "moved")


def assert_finds_the_ball(program, **variables):
    assert float(output_of(program, env={**os.environ, **variables}).split("/")[0]) == pytest.approx(
        0.02, rel=0.01
    )


def test_the_example_builds_with_pkg_config(prefix, folder):
    pkgconfig = next(prefix.rglob("pkgconfig"))
    flags = output_of(
        "pkg-config", "--cflags", "--libs", "fdkrecon", env={**os.environ, "PKG_CONFIG_PATH": str(pkgconfig)}
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of("cc", *strict, EXAMPLE / "ball.c", *flags.split(), "-lm", "-o", folder / "ball")
    assert_finds_the_ball(folder / "ball", LD_LIBRARY_PATH=str(pkgconfig.parent))


def test_the_example_builds_with_cmake(prefix, folder):
    output_of("cmake", "-S", EXAMPLE, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder)
    assert_finds_the_ball(folder / "ball")


@needs("c++")
def test_the_header_compiles_as_cpp(prefix):
    output_of(
        "c++", "-x", "c++", "-fsyntax-only", "-pedantic", "-Wall", "-Werror", prefix / "include/fdkrecon.h"
    )


def test_just_the_headers_functions_are_exported(prefix):
    declared = re.findall(
        r"^FDK_EXPORT [^(]*?(\w+)\(", (prefix / "include/fdkrecon.h").read_text(), re.MULTILINE
    )
    symbols = output_of(
        "nm", "--dynamic", "--defined-only", "--just-symbols", next(prefix.rglob("libfdkrecon.so"))
    )
    assert sorted(symbols.split()) == sorted(declared)
    assert "fdk_reconstruct" in declared
