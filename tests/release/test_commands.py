"""A script that was written against a release's commands, flags, exit codes and JSON keys keeps working."""

import json

import pytest

from tests.release import RELEASES, interface, invocations

# Their keys are labels, registers or extensions, and so depend on the input.
_MAPS = ("details", "registers", "extensions", "values")


@pytest.fixture(scope="module")
def inputs(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    invocations.make_inputs(build, folder)
    return folder


@pytest.fixture(scope="module")
def gpu_inputs(inputs):
    invocations.make_gpu_inputs(inputs)


def promised(*prefixes):
    facts = (line for release in RELEASES for line in (release / "interface.txt").read_text().splitlines())
    return {fact for fact in facts if fact.startswith(prefixes)}


def lost_keys(old, new, path=""):
    """Values may have been corrected. Keys stay, and so do their types."""
    if old is None or new is None:
        return
    if type(old) is not type(new):
        yield path
    elif isinstance(old, list):
        for pair in zip(old, new, strict=False):
            yield from lost_keys(*pair, f"{path}[]")
    elif isinstance(old, dict):
        for key in old:
            if key in new:
                yield from lost_keys(old[key], new[key], f"{path}.{key}")
            elif not path.endswith(_MAPS):
                yield f"{path}.{key}"


def test_every_released_command_and_flag_is_still_there():
    assert promised("gdbext", "(gdb)") - set(interface.command_facts()) == set()


def test_every_released_function_and_field_is_still_there():
    assert promised("api") - set(interface.api_facts()) == set()


def test_every_released_flag_is_used_by_some_invocation():
    used = set()
    for invocation in invocations.INVOCATIONS:
        program, _, rest = invocation.command.partition(" ")
        for name, *words in filter(None, map(str.split, rest.split("; "))):
            used |= {f"{program} {name} {word}".strip() for word in ("", "-h", "--help", *words)}
    assert {fact.removesuffix(" VALUE") for fact in promised("gdbext", "(gdb)")} - used == set()


@pytest.mark.parametrize(
    "invocation", [pytest.param(row, marks=row.marks, id=row.command) for row in invocations.INVOCATIONS]
)
def test_an_invocation_keeps_its_exit_code_and_its_keys(request, invocation, inputs, home):
    if request.node.get_closest_marker("wide"):
        request.getfixturevalue("gpu_inputs")
    result = invocations.invoke(invocation, inputs, home)
    assert result.status == invocation.status, result.output
    for path in (release / f"{invocation.saved_as}.jsonl" for release in RELEASES):
        if path.exists():
            old = [json.loads(line) for line in path.read_text().splitlines()]
            assert (len(result.json_lines), list(lost_keys(old, result.json_lines))) == (len(old), [])
