"""Kernels are compiled once, kept where they can be, and never kept past a change."""

import importlib
import json
import pkgutil
import sys
import tomllib

import numba
import numpy as np
import pytest

from nelu3d.reconstruction.compute import kernels, precompiling
from tools.list_kernels import spell_type

CALLED = """
from nelu3d.reconstruction.compute.kernels import inlined

@inlined
def step(x):
    return x + {step}
"""
CALLING = """
from called import step
from nelu3d.reconstruction.compute.kernels import kernel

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
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (tmp_path / "calling.py").write_text(CALLING)

    def forget():
        kernels._digest.cache_clear()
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


def test_a_kernel_is_kept_until_what_it_calls_changes(imported):
    assert [answer_and_compilations(imported(step)) for step in (1, 1, 2)] == [(2.5, 1), (2.5, 0), (3.5, 1)]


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


@pytest.mark.parametrize("damaged", [False, True])
def test_compiling_ahead_passes_over_outdated_entries_and_mends_a_damaged_file(
    imported, tmp_path, monkeypatch, damaged
):
    spelling = [spell_type(numba.typeof(argument)) for argument in ARGUMENTS]
    monkeypatch.setattr(precompiling, "LIST", tmp_path / "kernels.toml")
    precompiling.LIST.write_text(f'"calling:gone" = [[]]\n"calling:stepped" = {json.dumps([["bool"], spelling])}')
    if damaged:
        imported()(*ARGUMENTS)
        (kept,) = tmp_path.glob("__pycache__/*.nbc")
        kept.write_bytes(kept.read_bytes()[:100])
    imported()
    precompiling.compile_share(0, 1)
    assert answer_and_compilations(imported()) == (2.5, 0)


def test_a_helper_process_compiles_its_share_and_every_listed_kernel_exists(tmp_path, monkeypatch):
    names = list(tomllib.loads(precompiling.LIST.read_text()))
    modules = list(dict.fromkeys(name.partition(":")[0] for name in names))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    share = modules.index("nelu3d.reconstruction.image_formation.depth_map")
    assert precompiling.start_helper(share, len(modules)).wait() == 0
    assert [path.name.split("_")[:3] for path in tmp_path.rglob("*.nbi")] == [["depth", "map.", "normals"]]
    assert all(pkgutil.resolve_name(name).py_func for name in names)


def test_each_kernel_has_one_set_of_types_so_that_two_processes_cannot_swap_its_cached_versions():
    listed = tomllib.loads(precompiling.LIST.read_text())
    assert [name for name, signatures in listed.items() if len(signatures) > 1] == []
