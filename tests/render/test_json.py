"""Results to JSON and back. tests/support/json_output.py does the same to every result that another test makes."""

import dataclasses
import inspect
import json
import re
import typing

import pytest
from jsonschema import Draft202012Validator, ValidationError

from gdbext import api
from gdbext.cpu.features import catalogue
from gdbext.cpu.lookup import cpu_names, resolve_cpu
from gdbext.render.json import from_dict
from tests.release import FOLDER
from tests.support import cli, crash, json_output, snippet
from tests.support.paths import PACKAGE, ROOT
from tools import json_schema

VPADDD_YMM, VMOVDQU8 = "c5edfed9", "62f17f287f8018000000"
RELEASED_CORE = FOLDER / "af35294" / "core.jsonl"


def saved_and_opened(data, folder):
    (folder / "saved.jsonl").write_text(json.dumps(data) + "\n")
    return api.explain(folder / "saved.jsonl")


def as_first_released(report):
    return json_output.without_added_keys(api.to_dict(report), json.loads(RELEASED_CORE.read_text()))


def test_the_published_schema_is_current():
    assert (PACKAGE / "schema.json").read_text() == json_schema.text(), "run `python -m tools.json_schema`"
    Draft202012Validator.check_schema(json_output.published_schema())


def test_the_published_schema_allows_new_keys_and_refuses_lost_or_changed_ones():
    validator, report = Draft202012Validator(json_output.published_schema()), json.loads(RELEASED_CORE.read_text())
    validator.validate({**report, "from_a_later_release": 1})
    without_summary = {key: value for key, value in report.items() if key != "summary"}
    for wrong in (without_summary, {**report, "location": {**report["location"], "address": 4096}}):
        with pytest.raises(ValidationError):
            validator.validate(wrong)


def test_every_key_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "json.md").read_text())) | {"schema"}
    keys = {key for part in json_output.published_schema()["$defs"].values() for key in part["properties"]}
    assert keys - documented == set()


def test_the_api_exports_each_type_that_its_results_hold():
    def types_in(hint):
        for argument in typing.get_args(hint):
            yield from types_in(argument)
        if inspect.isclass(hint) and hint.__module__.startswith("gdbext"):
            yield hint
            yield from (kind for field in typing.get_type_hints(hint).values() for kind in types_in(field))

    results = [typing.get_type_hints(function)["return"] for function in (api.explain, api.decode, api.scan)]
    assert all(map(dataclasses.is_dataclass, results))
    assert {kind for result in results for kind in types_in(result)} <= {getattr(api, name) for name in api.__all__}


def test_a_saved_report_equals_the_one_that_was_saved(example_core, tmp_path):
    saved = snippet.explained(example_core, "--backtrace")
    assert saved_and_opened(saved, tmp_path) == api.explain(example_core, backtrace=True)


def test_every_named_cpu_comes_back_with_the_same_answers():
    for cpu in map(resolve_cpu, cpu_names()):
        report = api.Report("", api.Verdict.NO_FAULT, "", cpu=cpu.resolved())
        back = from_dict(api.to_dict(report)).cpu
        assert [back.has(name) for name in catalogue(cpu.arch)] == [cpu.has(name) for name in catalogue(cpu.arch)]
        assert (back.level, back.march, back.model) == (cpu.level, cpu.march, cpu.model)


def test_a_saved_cpu_judges_other_code(example_core, tmp_path):
    saved = snippet.explained(example_core)
    assert {"avx512f", "avx512bw", "amx_tile"} <= set(saved["cpu"]["absent"]) - set(saved["cpu"]["features"])
    cpu = saved_and_opened(saved, tmp_path).cpu
    assert api.decode(VMOVDQU8, cpu=cpu).missing == ("avx512bw", "avx512vl")
    assert api.decode(VPADDD_YMM, cpu=cpu) == api.decode(VPADDD_YMM, cpu="broadwell")
    assert api.scan(example_core.program.path.with_name("libfrob.so"), cpu).verdict == "faults"


def test_what_an_older_report_does_not_list_is_unknown(example_core, tmp_path):
    cpu = api.explain(RELEASED_CORE).cpu
    decoded = api.decode(VMOVDQU8, cpu=cpu)
    assert (decoded.missing, decoded.unknown) == ((), ("avx512bw", "avx512vl"))
    assert api.decode(VPADDD_YMM, cpu=cpu).unknown == ()
    assert api.scan(example_core.program.path.with_name("libfrob.so"), cpu).verdict == "unsure"
    saved_again = saved_and_opened(api.to_dict(api.explain(RELEASED_CORE)), tmp_path)
    assert (saved_again.cpu, cpu.level) == (cpu, "x86-64-v3")


def test_an_extension_that_was_switched_off_stays_so_in_a_saved_report_of_any_age(build, tmp_path):
    report = api.explain(crash.under_qemu(snippet.program(build, "vzeroupper"), tmp_path, cpu="Haswell,-xsave"))
    assert {"avx", "avx2", "fma"} <= set(api.to_dict(report)["cpu"]["disabled"])
    for saved in (api.to_dict(report), as_first_released(report)):
        assert api.decode(VPADDD_YMM, cpu=saved_and_opened(saved, tmp_path).cpu).disabled == ("avx2",)


def test_an_older_report_shows_by_its_level_that_an_extension_was_switched_off(tmp_path):
    saved = json.loads(RELEASED_CORE.read_text())
    saved["cpu"]["level"] = "x86-64-v2"
    assert api.decode(VPADDD_YMM, cpu=saved_and_opened(saved, tmp_path).cpu).disabled == ("avx2",)


def test_an_older_report_without_an_architecture_still_has_a_cpu_of_one(tmp_path):
    report = api.explain_text("Illegal instruction", cpu="graviton2")
    assert saved_and_opened({**as_first_released(report), "arch": None}, tmp_path).cpu.arch == "aarch64"


def test_a_value_of_another_type_anywhere_in_a_saved_line_is_refused_or_shown():
    def damaged(data):
        if isinstance(data, dict | list):
            for key in data if isinstance(data, dict) else range(min(len(data), 1)):
                for value in (None, -7, "x", [[]], {"x": {}}, *damaged(data[key])):
                    copy = data.copy()
                    copy[key] = value
                    yield copy

    samples = [
        json.loads((RELEASED_CORE.parent / f"{name}.jsonl").read_text()) for name in ("core", "gpu-dump", "scan")
    ]
    lines = [json.dumps(sample) for sample in samples] + [json.dumps(line) for s in samples for line in damaged(s)]
    for options in (["--each"], []):
        result = cli.gdbext("explain", *options, "-", input="\n".join(lines))
        assert result.status == 2
        assert all("is not a report of gdbext's" in line for line in result.stderr.splitlines())
