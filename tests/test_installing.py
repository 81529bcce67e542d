"""Installing as users do. Nothing is fetched: the dependencies are those that are installed here."""

import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs make and a shell")

USERS_SCANNER = """
import core
import nelu3d
from nelu3d import Scanner, Workspace

workspace = Workspace("home")
workspace.edit_rig("virtual-dlp", core.SMALL)
with Scanner.open("virtual-dlp", workspace) as scanner:
    print(nelu3d.__file__, scanner.live().frame.shape, sorted(workspace.templates()))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_holds_one_whole_package_that_a_users_scanner_and_core_do_not_shadow(tmp_path):
    source, installed, user = tmp_path / "source", tmp_path / "installed", tmp_path / "user"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "docs", "tests")
    )
    run(sys.executable, "-c", "from setuptools.build_meta import build_wheel; build_wheel('dist')", cwd=source)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(installed)
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["nelu3d"]
    for layer in ("nelu3d/core", "calibration", "drivers", "profiles", "reconstruction", "scanner", "ui"):
        files = [path.relative_to(source / layer) for path in (source / layer).rglob("*") if path.is_file()]
        assert [file for file in files if not (installed / "nelu3d" / Path(layer).name / file).exists()] == []

    (user / "calibration").mkdir(parents=True)
    (user / "calibration" / "__init__.py").write_text("raise SystemExit('the user\\'s own package was imported')")
    (user / "core.py").write_text("SMALL = {'virtual.width': 160, 'virtual.height': 120}")
    (user / "scanner.py").write_text(USERS_SCANNER)
    paths = os.pathsep.join(
        [str(installed), *site.getsitepackages()]
    )  # with -S, the editable install is not among them
    printed = run(sys.executable, "-S", "scanner.py", cwd=user, env=os.environ | {"PYTHONPATH": paths})
    assert printed.startswith(f"{installed / 'nelu3d' / '__init__.py'} (120, 160) ['analog'")


def test_python_started_in_a_clone_finds_the_whole_package_with_no_editable_install():
    libraries = os.environ | {"PYTHONPATH": os.pathsep.join(site.getsitepackages())}
    assert "reconstruct" in run(sys.executable, "-S", "-m", "nelu3d.ui.cli", "--help", cwd=ROOT, env=libraries)


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@posix
@pytest.mark.parametrize(
    ("system", "card", "offered", "installed"),
    [
        ("Linux", False, "*pytorch.org*|*0", "--index-url https://download.pytorch.org/whl/cpu torch==2.0+cpu"),
        ("Linux", False, "*", "install --no-deps torch==2.0+cpu"),
        ("Linux", False, "*0", None),
        ("Linux", True, "*", "install torch==2.0"),
        ("Darwin", False, "*", "install torch==2.0"),
    ],
)
def test_cuda_is_fetched_only_for_an_nvidia_card(tmp_path, system, card, offered, installed):
    program(tmp_path / "uname", f"echo {system}")
    program(tmp_path / "nvidia-smi", f"exit {0 if card else 9}")
    program(tmp_path / "pip", f'case "$*" in {offered}) echo "$*";; *) exit 1;; esac')
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = [ROOT / "tools" / "install-torch", tmp_path / "pip", "2.0"]
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True, check=False)
    assert done.stdout.strip().endswith(installed) if installed else "make demo TORCH=" in done.stderr
    assert done.returncode == (installed is None)


@posix
def test_the_demo_installs_no_developers_tools_and_hides_no_progress():
    planned = run("make", "--dry-run", "--always-make", "demo", cwd=ROOT)
    assert ("pip install" in planned, "[dev]" in planned, "--quiet" in planned) == (True, False, False)
