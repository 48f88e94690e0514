"""A Node addon that crashes is named with its package, and the first step, typed as it stands, ends the crash."""

import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from tests.support import conda
from tests.support.installing import NEWER, RELEASES, User, tarball, write
from tests.support.paths import PROGRAMS

pytestmark = [pytest.mark.wide, pytest.mark.native_x86]

ADDON = "build/Release/fastsum.node"
SOURCE = {
    "fastsum.c": PROGRAMS / "fastsum.c",
    "binding.gyp": json.dumps(
        {"targets": [{"target_name": "fastsum", "sources": ["fastsum.c"], "defines": ["LIBRARY"], "cflags": [NEWER]}]}
    ),
}


class Registry(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return f"{self.directory}/{unquote(path)}" + "/index.json" * (not path.endswith(".tgz"))

    def log_message(self, *_):
        pass


def publish(folder, url, name, version, files, **fields):
    manifest = {"name": name, "version": version, **fields}
    data = tarball({f"package/{path}": text for path, text in {"package.json": json.dumps(manifest), **files}.items()})
    index = folder / name / "index.json"
    versions = json.loads(index.read_text())["versions"] if index.exists() else {}
    file = f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
    versions[version] = {**manifest, "dist": {"tarball": f"{url}/{file}", "shasum": hashlib.sha1(data).hexdigest()}}
    times = dict.fromkeys(versions, "2024-01-01T00:00:00Z")
    record = {"name": name, "dist-tags": {"latest": version}, "versions": versions, "time": times}
    write(folder, {file: data, f"{name}/index.json": json.dumps(record)})


@pytest.fixture(scope="module")
def registry(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Registry, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        add = partial(publish, folder, url)
        for version, flag in RELEASES.items():
            addon = build.library("fastsum.c", flags=["-DLIBRARY", flag, "-s"])
            add("fastsum", version, {ADDON: addon}, main=ADDON)
            platform = "@fast/sum-linux-x64-gnu"
            add(platform, version, {"sum.node": addon}, main="sum.node", os=["linux"], cpu=["x64"])
            add("@fast/sum", version, {"index.js": f"require('{platform}')"}, optionalDependencies={platform: version})
            script = {"index.js": "#!/usr/bin/env node\nrequire('@fast/sum')"}
            add("summer", version, script, dependencies={"@fast/sum": version}, bin="index.js")
        add("gypsum", "1.0.0", SOURCE, main=ADDON, scripts={"install": "node-gyp rebuild"})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url
        server.shutdown()


@pytest.fixture(scope="module")
def node():
    return conda.environment("node-22", "nodejs=22", "pnpm", "yarn")


@pytest.fixture
def user(tmp_path, registry, node):
    settings = {"npm_config_registry": registry, "npm_config_nodedir": node, "npm_config_prefix": tmp_path / "global"}
    yarn = {"YARN_NPM_REGISTRY_SERVER": registry, "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1", "YARN_ENABLE_TELEMETRY": 0}
    user = User(tmp_path, path=[node / "bin"], CI=None, npm_config_audit="false", **settings, **yarn)
    write(user.home, {".npmrc": f"registry={registry}\nupdate-notifier=false\n"})
    write(user.folder, {"package.json": "{}"})
    return user


@pytest.fixture(scope="module")
def loader(build):
    """Loads an addon as Node does, and leaves a far smaller core."""
    return build.program("fastsum.c")


def addon_of(user, module, node="node"):
    """The addon that Node loads for this module."""
    script = f"process.dlopen = (_, path) => console.log(path); require('{module}')"
    return user.types(f'{node} -e "{script}"').check().stdout.strip()


def test_an_addon_that_crashes_node_is_named_and_npm_ends_the_crash(user, node):
    user.types("npm install fastsum").check()
    script = write(user.folder, {"job.js": "require('fastsum')"}) / "job.js"
    report = user.report(node / "bin/node", script)
    assert report["location"]["package"] == "fastsum 3.1.4"
    user.follows(report["advice"][0], "npm install")
    user.follows(report["advice"][0], "gdbext scan")
    user.runs(node / "bin/node", script)


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn"])
@pytest.mark.parametrize("module", ["fastsum", "@fast/sum", "summer"])
def test_the_command_names_what_the_user_can_install(user, loader, tool, module):
    node = "yarn node" if tool == "yarn" else "node"
    user.types(f"{tool} add {module}").check()
    report = user.report(loader, addon_of(user, module, node))
    assert report["location"]["package"] == ("fastsum" if module == "fastsum" else "@fast/sum-linux-x64-gnu") + " 3.1.4"
    assert "x64-gnu@" not in report["advice"][0].partition("gdbext")[0]
    user.follows(report["advice"][0], f"(.* && )?{tool} (add|install)")
    user.runs(loader, addon_of(user, module, node))


def test_a_global_program_is_replaced_whole(user, loader):
    user.types("npm install --global summer").check()
    module = user.env["npm_config_prefix"] / "lib/node_modules/summer"
    user.follows(user.report(loader, addon_of(user, module))["advice"][0], "npm install --global 'summer@")
    user.runs(loader, addon_of(user, module))


def test_npx_is_told_to_run_an_earlier_release(user, loader):
    user.types("npx --yes --package summer true").check()
    first = next(user.home.rglob("sum.node"))
    user.env["npm_config_yes"] = "true"
    user.follows(user.report(loader, first)["advice"][0], "npx 'summer@")
    user.runs(loader, next(path for path in user.home.rglob("sum.node") if path != first))


def test_what_node_gyp_compiled_is_compiled_again(user, loader):
    user.types("npm install gypsum").check()
    step = user.report(loader, addon_of(user, "gypsum"))["advice"][0]
    assert step.startswith("gypsum was compiled when it was installed.")
    user.follows(step, "npm rebuild")
    user.runs(loader, addon_of(user, "gypsum"))


def test_the_users_own_addon_is_rebuilt(user, loader):
    write(user.folder, {**SOURCE, "package.json": '{"name": "mine", "version": "0.1.0"}'})
    user.types("npm install").check()
    step = user.report(loader, user.folder / ADDON)["advice"][0]
    assert step.startswith("Rebuild fastsum.node ")
    user.follows(step, "npm rebuild")
    user.runs(loader, user.folder / ADDON)
