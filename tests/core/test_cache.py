"""The compile cache, seen from separate processes that run a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adaptfit

CALLEE = """from adaptfit.core.compiler import inlined
@inlined
def factor():
    return {}
"""
CALLER = """from adaptfit.callee import factor
from adaptfit.core.compiler import kernel
@kernel
def scale(x):
    return factor() * x
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "adaptfit"
    shutil.copytree(Path(adaptfit.__file__).parent / "core", copy / "core")
    (copy / "__init__.py").touch()
    (copy / "callee.py").write_text(CALLEE.format(2))
    (copy / "caller.py").write_text(CALLER)
    return copy


def start(package, cache, argument="3", module="caller"):
    code = f"from adaptfit.{module} import scale as f\n"
    code += f"print(f({argument}), len(f.stats.cache_hits))"
    return subprocess.Popen(
        [sys.executable, "-B", "-c", code],
        cwd=package.parent,
        env=os.environ | {"ADAPTFIT_CACHE": str(cache)},
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(process):
    return process.communicate()[0].split()


def test_a_changed_callee_in_another_file_is_never_stale(package, tmp_path):
    cache = tmp_path / "cache"
    assert answer(start(package, cache)) == ["6", "0"]
    assert answer(start(package, cache)) == ["6", "1"]
    (package / "callee.py").write_text(CALLEE.format(5))
    assert answer(start(package, cache)) == ["15", "0"]


def test_a_module_that_has_moved_is_compiled_again(package, tmp_path):
    answer(start(package, tmp_path / "cache"))
    (package / "moved").mkdir()
    (package / "caller.py").rename(package / "moved" / "caller.py")
    assert answer(start(package, tmp_path / "cache", module="moved.caller")) == ["6", "0"]


def test_a_damaged_cache_is_compiled_again(package, tmp_path):
    cache = tmp_path / "cache"
    answer(start(package, cache))
    for path in cache.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert answer(start(package, cache)) == ["6", "0"]
    assert answer(start(package, cache)) == ["6", "1"]


def test_runs_where_no_cache_can_be_written(package):
    assert answer(start(package, package / "caller.py" / "cache")) == ["6", "0"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_used(package, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    cache.chmod(0o777)
    assert answer(start(package, cache)) == ["6", "0"]
    assert not list(cache.iterdir())


def test_processes_that_compile_at_once_keep_their_signatures_apart(package, tmp_path):
    expected = {"3": "6", "1.25": "2.5", "1j": "2j"}
    for hits in "01":
        running = [start(package, tmp_path / "cache", argument) for argument in expected]
        assert [answer(one) for one in running] == [[value, hits] for value in expected.values()]
