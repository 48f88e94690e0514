"""conda-forge environments, for `wide` tests: other versions of gdb, glibc and the compilers."""

from tests.support import cache, process, tools


def environment(name, *specs):
    """The prefix of the environment `name`, created on first use. Other specs need another name."""

    def create(prefix):
        conda = tools.require("micromamba", "mamba", "conda")
        options = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
        process.run(conda, "create", *options, *specs, env=cache.REAL_HOME, timeout=cache.INSTALL_TIMEOUT).check()

    return cache.folder(name, is_current=lambda prefix: (prefix / "conda-meta" / "history").exists(), fill=create)


def sysroot(glibc):
    """A folder with that x86-64 glibc, to link and run against."""
    return environment(f"sysroot-{glibc}", f"sysroot_linux-64={glibc}") / "x86_64-conda-linux-gnu" / "sysroot"
