"""The .deb, the .tar.gz and the bundle, unpacked far from the checkout."""

import re
from pathlib import Path

import pytest
from installed import BUILD, HAS_CUDA, SOURCE, assert_complete, assert_reconstructs, needs, output_of
from launchers import MPIRUN, needs_mpi

pytestmark = pytest.mark.slow

HAS_PLUGIN = (BUILD / "fdkrecon-mpi.so").exists()
RUN_TIMES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
needs_dpkg = needs("dpkg-deb", "dpkg-shlibdeps")


def pack(generator, folder, pattern, *options):
    output_of("cpack", "-G", generator, "-B", folder, *options, cwd=BUILD)
    (package,) = folder.glob(pattern)
    return package


def libraries_of(binary, **options):
    return dict(re.findall(r"(\S+) => (.*?)(?: \(0x|$)", output_of("ldd", binary, **options), re.MULTILINE))


def packages_in(deb, field):
    return set(re.findall(r"(?:^|[,|]) ?([^\s,|]+)", output_of("dpkg-deb", "--field", deb, field)))


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return pack("DEB", tmp_path_factory.mktemp("deb"), "*.deb")


@pytest.fixture(scope="module")
def from_deb(deb):
    output_of("dpkg-deb", "--extract", deb, deb.parent / "root")
    return deb.parent / "root/usr"


@pytest.fixture(scope="module")
def from_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    archive = pack("TGZ", folder, "*.tar.gz")
    output_of("tar", "-xf", archive, cwd=folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved elsewhere")


@needs_dpkg
def test_the_deb_reconstructs(from_deb, folder):
    assert_complete(from_deb, ".gz")
    assert_reconstructs(from_deb, folder)
    assert {path.name.split(".")[0] for path in from_deb.glob("lib/**/lib*.so*")} == {"libfdkrecon"}


@needs_dpkg
@needs("readelf")
def test_the_deb_depends_on_what_it_links_and_only_suggests_the_rest(deb, from_deb):
    linked = re.findall(r"NEEDED.*\[(lib.*)\]", output_of("readelf", "--dynamic", from_deb / "bin/fdkrecon"))
    paths = libraries_of(from_deb / "bin/fdkrecon")
    names = [f"*/{Path(paths[library]).parent.name}/{library}" for library in linked]
    owners = {line.split(":")[0] for line in output_of("dpkg-query", "--search", *names).splitlines()}
    assert any("tiff" in owner for owner in owners)
    assert packages_in(deb, "Depends") == owners
    suggested = " ".join(packages_in(deb, "Suggests"))
    assert ("mpi" in suggested) == HAS_PLUGIN


def test_the_archive_reconstructs_with_its_own_libraries(from_archive, folder):
    assert_complete(from_archive)
    assert_reconstructs(from_archive, folder)
    libraries = libraries_of(from_archive / "bin/fdkrecon")
    assert any("libtiff" in name for name in libraries)
    for name, path in libraries.items():
        assert path.startswith(str(from_archive)) != bool(RUN_TIMES.match(name)), f"{name} is {path}"


def test_no_library_comes_from_the_working_folder(from_archive, folder):
    """That is often a scan's folder, which others can write to."""
    for binary in [
        BUILD / "fdkrecon",
        from_archive / "bin/fdkrecon",
        *BUILD.glob("fdkrecon-mpi.so"),
        *from_archive.glob("**/fdkrecon-mpi.so"),
    ]:
        libraries = libraries_of(binary)
        assert "libc.so.6" in libraries
        for name in libraries:
            (folder / name).touch()
        assert libraries_of(binary, cwd=folder) == libraries


@needs_mpi
def test_the_archive_finds_its_mpi_plugin(from_archive, folder):
    assert len(assert_reconstructs(from_archive, folder, [*MPIRUN, 2])["workers"]) == 2


@needs_dpkg
def test_the_bundle_has_every_licence(folder):
    output_of("cmake", "--install", BUILD, "--component", "bundle", "--prefix", "bundle", cwd=folder)
    libraries = {re.sub(r"(\.so)\..*", r"\1", path.name) for path in folder.glob("bundle/lib*/**/lib*.so*")}
    assert "libtiff.so" in libraries
    licences = folder / "bundle/share/doc/fdkrecon/licenses"
    for library in [*libraries - {"libfdkrecon.so"}, *["libcudart_static.a"] * HAS_CUDA]:
        (notice,) = licences.glob(f"{library}*.txt")
        text = notice.read_text(errors="replace")
        assert re.search("copyright", text, re.IGNORECASE), text
        for common in re.findall(r"/usr/share/common-licenses/([-\w.]*\w)", text):
            assert (licences / "common-licenses" / common).exists()


@needs("nm")
def test_it_asks_no_more_of_libtiff_than_cmake_does():
    """But for the calls that io/image/tiff/source.c makes only where they exist."""
    oldest = re.search(r"TIFF 4\.(\d+)", (SOURCE / "cmake/dependencies.cmake").read_text())[1]
    calls = re.findall(r"(\w+)@+LIBTIFF_4\.(\d+)", output_of("nm", "--dynamic", BUILD / "fdkrecon"))
    if not calls:
        pytest.skip("this libtiff's symbols have no versions")
    newer = {name for name, minor in calls if int(minor) > int(oldest)}
    assert not {name for name in newer if not re.match("TIFFOpenOptions|TIFFClientOpenExt", name)}
