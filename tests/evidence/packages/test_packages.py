"""A file belongs to the package that its manager says, and to no other."""

import json
import os
import shutil
import sys
import zipfile
from importlib import metadata

import pytest

from gdbext.elf.file import ElfFile
from gdbext.evidence.packages import Package, owner_of, package_in_note
from tests.support import conda, process, tools
from tests.support.installing import NEWER, User, write


def pip_install(folder, name, files, *where):
    info = f"{name.replace('-', '_')}-1.0"
    files = {
        **files,
        f"{info}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    wheel = folder / f"{info}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}.dist-info/RECORD", "".join(f'"{p}",,{len(t)}\n' for p, t in files.items()))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--disable-pip-version-check"]
    process.run(*pip, "--prefix", folder / "env", wheel, *where).check()
    return folder / "env"


def owner(folder, name):
    return owner_of(str(next(folder.rglob(name))))


def test_an_extension_module_belongs_to_its_distribution():
    library = next(file for file in metadata.files("zstandard") if file.suffix == ".so")
    assert str(owner_of(str(library.locate()))) == f"zstandard {metadata.version('zstandard')}"


def test_a_wheel_owns_what_it_bundles_or_puts_in_the_prefix_and_nothing_beside_that(tmp_path):
    env = pip_install(tmp_path, "frob", {"frob.libs/liba,b.so": "a", "frob-1.0.data/data/lib/libmkl.so": "b"})
    assert owner(env, "liba,b.so")[:3] == owner(env, "libmkl.so")[:3] == ("frob", "1.0", "pip")
    stray = next(env.rglob("frob.libs")) / "libmkl.so"
    stray.write_text("b")
    assert owner_of(str(stray)) is None


def test_of_two_wheels_with_one_file_the_one_that_wrote_it_counts(tmp_path):
    pip_install(tmp_path, "frob-lts-cpu", {"frob/frob.so": "baseline"})
    env = pip_install(tmp_path, "frob", {"frob/frob.so": "avx2"})
    assert owner(env, "frob.so").name == "frob"


def egg(site):
    (site / "frob.egg-info").mkdir()
    (site / "frob.egg-info/PKG-INFO").write_text("Name: frob\nVersion: 2.0\n")
    (site / "frob.egg-info/installed-files.txt").write_text("../frob.so\n")
    (site / "frob.so").touch()
    return site / "frob.egg-info"


def test_egg_info_serves_too(tmp_path):
    egg(tmp_path)
    assert owner(tmp_path, "frob.so") == Package("frob", "2.0", "pip")


@pytest.mark.parametrize("name", ["PKG-INFO", "installed-files.txt"])
@pytest.mark.parametrize("damage", [None, b"", b"\xff\0frob.so", b"Name: a;reboot\nVersion: 1\n"])
def test_damaged_metadata_names_no_package(tmp_path, name, damage):
    path = egg(tmp_path) / name
    path.unlink()
    os.mkfifo(path) if damage is None else path.write_bytes(damage)
    assert owner(tmp_path, "frob.so") is None


@pytest.mark.parametrize("record", ['["frob.so"]', '{"files": "frob.so"}', '{"files": ["frob.so"]}', '{"frob.so"'])
def test_a_damaged_conda_record_names_no_package(tmp_path, record):
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/frob-1-0.json").write_text(record)
    (tmp_path / "frob.so").touch()
    assert owner(tmp_path, "frob.so") is None


@pytest.mark.parametrize("path", ["", "/", "/dev/null", "/usr/bin/\0", "/usr/lib/missing.so"])
def test_what_is_not_a_file_has_no_package(path):
    assert owner_of(path) is None


@pytest.mark.wide
def test_conda_owns_programs_libraries_and_python_modules():
    prefix = conda.environment("gdb-16.3", "gdb=16.3")
    for path in (prefix / "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        files = (prefix / name for name in record["files"] if name.endswith((".so", "/gdb", "/__init__.py")))
        if file := next((f for f in files if f.is_file() and f.resolve() == f), None):
            assert owner_of(str(file))[:3] == (record["name"], record["version"], "conda")


@pytest.mark.parametrize("name", ["coreutils", "libc6", "zlib1g"])
def test_dpkg_agrees(name):
    query = tools.require("dpkg-query")
    name_here = f"{name}:{process.run('dpkg', '--print-architecture').stdout.strip()}"
    files = process.run(query, "-L", name_here).check().stdout.splitlines()
    file = next(f for f in files if ("/bin/" in f or (".so." in f and "/lib/" in f)) and not os.path.islink(f))
    assert owner_of(file) == Package(name, process.run(query, "-Wf", "${Version}", name_here).stdout, "dpkg")


def test_a_diverted_file_in_a_sysroot_stays_with_its_package(tmp_path):
    root, file = tmp_path / "root", "/usr/lib/libfrob.so"
    (root / "var/lib/dpkg").mkdir(parents=True)
    for name in ("frob", "fast-frob"):
        tree = tmp_path / name
        for folder in ("DEBIAN", "usr/lib"):
            (tree / folder).mkdir(parents=True)
        (tree / file[1:]).write_text(name)
        (tree / "DEBIAN/control").write_text(f"Package: {name}\nVersion: 1:2-3\nArchitecture: all\n")
        process.run(tools.require("dpkg-deb"), "--build", tree).check()
        if name == "fast-frob":
            process.run("dpkg-divert", f"--root={root}", "--package", name, "--rename", "--add", file).check()
        process.run(
            "dpkg", f"--root={root}", "--force-not-root,bad-path", "--log=/dev/null", "-i", f"{tree}.deb"
        ).check()
    for path in (root / "usr/lib").iterdir():
        assert owner_of(str(path), str(root)) == Package(path.read_text(), "1:2-3", "dpkg")
    assert len(list((root / "usr/lib").iterdir())) == 2


SPEC = """Name: frob\nVersion: 1.2\nRelease: 3\nSummary: s\nLicense: MIT\nBuildArch: noarch\n%description
%install\nmkdir -p %{buildroot}/usr/lib64; echo a > %{buildroot}/usr/lib64/libfrob.so\n%files\n/usr/lib64/libfrob.so
"""


def test_rpm_is_asked_about_a_sysroot(tmp_path):
    (tmp_path / "frob.spec").write_text(SPEC)
    process.run(tools.require("rpmbuild"), "-bb", "--define", f"_topdir {tmp_path}", tmp_path / "frob.spec").check()
    root, package = tmp_path / "root", next(tmp_path.rglob("*.rpm"))
    (root / "usr/lib64").mkdir(parents=True)
    (root / "usr/lib64/libfrob.so").write_text("a\n")
    shutil.copy(root / "usr/lib64/libfrob.so", root / "usr/lib64/libother.so")
    assert owner_of(str(root / "usr/lib64/libother.so"), str(root)) is None
    assert not (root / "var").exists()
    process.run("rpm", "--dbpath", root / "var/lib/rpm", "--justdb", "--nodeps", "-i", package).check()
    (root / "usr/lib64/libother.so").touch()
    assert owner_of(str(root / "usr/lib64/libfrob.so"), str(root)) == Package("frob", "1.2-3", "rpm")
    assert owner_of(str(root / "usr/lib64/libother.so"), str(root)) is None


def test_apks_database_lists_each_file_below_its_folder(tmp_path):
    database = "P:frob\nV:1.2-r3\nF:usr/bin\nR:frob\nF:usr/lib\nR:libfrob.so.1\n\nP:mix\nV:4-r0\nF:lib\nR:frob\n\n"
    owners = {"usr/bin/frob": "frob 1.2-r3", "usr/lib/libfrob.so.1": "frob 1.2-r3", "lib/frob": "mix 4-r0"}
    write(tmp_path, {"lib/apk/db/installed": database, "usr/lib/frob": "", **dict.fromkeys(owners, "")})
    assert {path: str(owner_of(str(tmp_path / path), str(tmp_path))) for path in owners} == owners
    assert owner_of(str(tmp_path / "usr/lib/frob"), str(tmp_path)) is None


@pytest.mark.parametrize(
    ("project", "advised"),
    [("site", True), ("Editor/resources/app.asar.unpacked", False), (".vscode/extensions/x", False)],
)
def test_an_addon_gets_npms_command_unless_it_came_with_an_application(build, tmp_path, project, advised):
    addon = build.library("fastsum.c", flags=["-DLIBRARY", NEWER, "-s"])
    files = {"package.json": '{"name": "fastsum", "version": "3.1.4"}', "prebuilds/fastsum.node": addon}
    folder = write(tmp_path / project / "node_modules/fastsum", files)
    report = User(tmp_path).report(build.program("fastsum.c"), folder / "prebuilds/fastsum.node")
    assert report["location"]["package"] == "fastsum 3.1.4"
    assert ("`npm install 'fastsum@<3.1.4'`" in report["advice"][0]) is advised


def test_the_linkers_package_note_is_read(build):
    note = '--package-metadata={"type":"deb","name":"frob","version":"1-2"}'
    assert package_in_note(ElfFile(str(build.library("frob.c", flags=["-Xlinker", note])))) == Package(
        "frob", "1-2", "dpkg"
    )
    assert package_in_note(ElfFile(str(build.library("frob.c")))) is None
