"""Kernels are compiled once, kept where they can be, and never kept past a change."""

import importlib
import json
import sys
import time

import numba
import numpy as np
import pytest

from nelu3d.reconstruction.compute import kernel_list, precompiling

CALLED = """
from nelu3d.reconstruction.compute.threads import inlined

@inlined
def step(x):
    return x + {step}
"""
CALLING = """
from called import step
from nelu3d.reconstruction.compute.threads import kernel

@kernel
def stepped(values, pair):
    return step(values[0]) + pair[1]
"""
ARGUMENTS = np.ones(1), (0, 0.5)


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would. It calls a function in another file."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (tmp_path / "calling.py").write_text(CALLING)

    def forget():
        for name in ("called", "calling"):
            sys.modules.pop(name, None)

    def load(step=1):
        forget()
        (tmp_path / "called.py").write_text(CALLED.format(step=step))
        return importlib.import_module("calling").stepped

    yield load
    forget()


def answer_and_compilations(kernel):
    return kernel(*ARGUMENTS), len(kernel.stats.cache_misses)


def test_a_kernel_is_kept_until_what_it_calls_changes_or_its_file_is_damaged(imported, tmp_path):
    assert [answer_and_compilations(imported(step)) for step in (1, 1, 2)] == [(2.5, 1), (2.5, 0), (3.5, 1)]
    (kept,) = tmp_path.glob("__pycache__/*.kernel")
    kept.write_bytes(kept.read_bytes()[:100])
    assert [answer_and_compilations(imported(2)) for _ in range(2)] == [(3.5, 1), (3.5, 0)]


def test_a_program_that_outlives_an_upgrade_leaves_no_old_kernel_for_the_new_one(imported, tmp_path):
    running = imported(1)
    (tmp_path / "called.py").write_text(CALLED.format(step=2))
    assert (running(*ARGUMENTS), imported(2)(*ARGUMENTS)) == (2.5, 3.5)


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the user's cache folder as Linux does")
@pytest.mark.parametrize(("unwritable", "again"), [(["__pycache__"], 0), (["__pycache__", "user"], 1)])
def test_a_read_only_installation_uses_the_users_cache_or_none(imported, tmp_path, unwritable, again):
    for name in unwritable:
        (tmp_path / name).touch()  # a file in its place stops root too
    assert [answer_and_compilations(imported()) for _ in range(2)] == [(2.5, 1), (2.5, again)]


def test_a_listed_kernel_is_compiled_ahead_and_outdated_entries_are_passed_over(imported, tmp_path, monkeypatch):
    spelling = [kernel_list.spelled(numba.typeof(argument)) for argument in ARGUMENTS]
    monkeypatch.setattr(kernel_list, "LIST", tmp_path / "kernels.toml")
    kernel_list.LIST.write_text(f'"calling:gone" = [[]]\n"calling:stepped" = {json.dumps([["bool"], spelling])}')
    imported()
    kernel_list.compile_listed()
    assert answer_and_compilations(imported()) == (2.5, 0)


def test_a_helper_process_fills_the_cache_that_this_one_reads(tmp_path, monkeypatch):
    module = "nelu3d.reconstruction.meshing.solid"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    names = {kernel._cache.path(signature, kernel.targetctx).name for kernel, signature in kernel_list.listed([module])}
    (helper,) = precompiling.start_helpers(1, [module])
    while helper.poll() is None and not names <= {path.name for path in tmp_path.rglob("*.kernel")}:
        time.sleep(0.1)
    helper.kill()
    helper.wait()
    assert {path.name for path in tmp_path.rglob("*.kernel")} >= names != set()
