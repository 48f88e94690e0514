"""Cores from Debian's kernels under qemu-system get the right verdict, directly and in gdb. One boot a test."""

import signal
from typing import NamedTuple

import pytest

from gdbext import api
from tests.support import gdb, guest

pytestmark = pytest.mark.wide

HANDLERS = [
    "raised-on-return",
    "faulthandler",
    "aborted",
    "aborted-with-siginfo",
    "aborted-on-alternate-stack",
    "aborted-in-thread",
]
WITHOUT_A_FAULT = {
    "probe-then-abort": "no-fault",
    "probe-then-watchdog": "no-fault",
    "probe-then-masked-watchdog": "no-fault",
    "probe-then-raise": "sent-signal",
    "killed": "sent-signal",
    "killed-raised-on-return": "sent-signal",
    "killed-faulthandler": "sent-signal",
}


class Job(NamedTuple):
    linking: str
    fault: str
    way: str
    verdict: str


def faults(linking, fault, verdict, ways=("plain",)):
    return [Job(linking, fault, way, verdict) for way in ways]


def no_faults(linking):
    return [Job(linking, "trap", way, verdict) for way, verdict in WITHOUT_A_FAULT.items()]


@pytest.fixture
def boot(build, tmp_path):
    """Runs the jobs in one guest, and returns the Ending of each."""

    def program(arch, linking):
        if linking == "32-bit":
            arch = {"x86_64": "i386", "aarch64": "arm"}[arch]
        flags = {"static": ["-static"], "signed": ["-mbranch-protection=pac-ret"]}.get(linking, ["-Wl,-z,now"])
        return build.program("guest_faults.c", arch, flags=guest.musl_flags(arch) if linking == "musl" else flags)

    def run(arch, jobs, **options):
        commands = [(program(arch, job.linking), job.fault, job.way) for job in jobs]
        return dict(zip(jobs, guest.run(arch, commands, tmp_path, **options), strict=True))

    return run


def explained(ending, **options):
    return api.to_dict(api.explain(ending.core, **options))


def wrong_answers(endings):
    """Each job whose verdict or function is not the expected one, with what gdbext said directly and in gdb."""
    wrong = {}
    for job, ending in endings.items():
        assert ending.core, f"{job} left no core, but the status {ending.status}"
        reports = [explained(ending), gdb.batch("explain-sigill --json", core=ending.core).json]
        answers = [(report["verdict"], report["instruction"] and report["location"]["function"]) for report in reports]
        nameless = job.verdict in WITHOUT_A_FAULT.values() or job.fault == "no_landing_pad"
        if answers != [(job.verdict, None if nameless else job.fault)] * 2:
            wrong[job] = answers
    return wrong


def test_x86_faults_are_found_below_handlers_and_none_is_made_up(boot):
    """Sandy Bridge has AVX without AVX2, which only glibc's record can tell apart."""
    jobs = [
        *faults("glibc", "avx2", "missing-extension", ["plain", *HANDLERS]),
        *faults("glibc", "trap", "deliberate-trap", ["aborted"]),
        *faults("static", "avx2", "missing-extension", ["plain", "faulthandler"]),
        *faults("32-bit", "avx2", "missing-extension", ["raised-on-return", "aborted", "aborted-with-siginfo"]),
        *faults("musl", "avx2", "needs-extension", ["plain", *HANDLERS]),
        *no_faults("glibc"),
        *no_faults("musl"),
    ]
    crashed = Job("glibc", "avx2", "handler-crashed", "missing-extension")
    endings = boot("x86_64", [*jobs, crashed], cpu="SandyBridge")
    report = explained(endings.pop(crashed))
    assert (report["verdict"], report["location"]["function"]) == ("undetermined", "avx2")
    assert wrong_answers(endings) == {}


def test_a_core_without_an_xsave_area_shows_that_avx_was_unusable(boot):
    jobs = [
        *faults("musl", "avx2", "missing-extension", ["plain", "aborted"]),
        Job("glibc", "avx", "plain", "missing-extension"),
    ]
    assert wrong_answers(boot("x86_64", jobs, cpu="qemu64")) == {}


def test_noxsave_is_blamed_on_the_kernel(boot):
    with_record = faults("glibc", "avx2", "disabled-by-os", ["plain", "faulthandler"])
    [without_record] = faults("musl", "avx", "missing-extension")
    endings = boot("x86_64", [*with_record, without_record], cpu="Haswell", kernel_arguments="noxsave")
    assert wrong_answers(endings) == {}
    for ending in endings.values():
        report = explained(ending, cpu=str(ending.cpuinfo))
        assert report["verdict"] == "disabled-by-os"
        assert "noxsave" in report["advice"][0]
    assert "does not have" not in explained(endings[without_record])["summary"]


def test_aarch64_faults_are_found_below_handlers(boot):
    jobs = [
        *faults("glibc", "lse", "missing-extension", ["plain", *HANDLERS, "segv-survived-then-aborted"]),
        *faults("static", "lse", "missing-extension", ["aborted"]),
        *faults("musl", "lse", "missing-extension", ["plain", "faulthandler", "aborted"]),
        *faults("glibc", "sign", "missing-extension"),
        *faults("glibc", "system_register", "not-permitted", ["aborted"]),
        *faults("32-bit", "trap", "deliberate-trap", ["raised-on-return", "aborted"]),
        sve := Job("glibc", "sve", "plain", "missing-extension"),
    ]
    endings = boot("aarch64", jobs, cpu="cortex-a72")
    assert wrong_answers(endings) == {}
    report = explained(endings[sve])
    assert "this CPU does not have it" in report["summary"]
    assert "arm64.nosve" not in str(report["advice"])


def test_aarch64_checks_on_branches_and_what_the_kernel_hides(boot):
    """The kernel is too old to know CSSC, so the hwcaps do not show whether the CPU has it."""
    hidden = [Job("glibc", name, "plain", "missing-extension") for name in ("sve", "sme")]
    jobs = [
        *faults("glibc", "no_landing_pad", "control-flow-check", ["plain", *HANDLERS]),
        *faults("musl", "no_landing_pad", "control-flow-check", ["aborted"]),
        *faults("glibc", "null_at_entry", "no-fault", ["segv-aborted"]),
        *faults("signed", "trap", "deliberate-trap", ["faulthandler", "aborted"]),
        *faults("glibc", "cssc", "needs-extension", ["raised-on-return", "aborted-on-alternate-stack"]),
        *no_faults("glibc"),
        *hidden,
        forged := Job("glibc", "forged_return", "plain", "control-flow-check"),
    ]
    endings = boot("aarch64", jobs, cpu="max,pauth-impdef=on", kernel_arguments="arm64.nosve arm64.nosme")
    # Without FEAT_FPAC, which came with qemu 8.2, a failed authentication only spoils the address.
    if endings[forged].status == 128 + signal.SIGSEGV:
        endings[forged._replace(verdict="no-fault")] = endings.pop(forged)
    assert wrong_answers(endings) == {}
    for job in hidden:
        report = explained(endings[job])
        assert "does not have" not in report["summary"]
        assert f"arm64.no{job.fault}" in str(report["advice"])
