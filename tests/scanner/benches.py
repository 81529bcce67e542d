"""Small virtual rigs for the acquisition tests, and one fitted calibration that they all share."""

import hashlib
import shutil
from functools import cache

from nelu3d import OperatorAction, Scanner, Workspace
from nelu3d.core.sweep import write_camera
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.scanner import offline

RIG = "small"
SMALL = {"virtual.width": 400, "virtual.height": 300, "virtual.projector_width": 640, "virtual.projector_height": 400}


def small_workspace(home, kind="dlp", known_intrinsics=True, **changes):
    """Settings are given as `table__key`."""
    workspace = Workspace(home)
    workspace.create_rig(RIG, workspace.template(f"virtual-{kind}"))
    settings = SMALL | {"sweep.stops": 5} | {name.replace("__", "."): value for name, value in changes.items()}
    profile = workspace.edit_rig(RIG, settings).read()
    if known_intrinsics:
        write_camera(home / "profiles", VirtualRig(profile.virtual).camera_model)
        workspace.edit_rig(RIG, {"sweep.intrinsics": "camera.json"})
    return workspace


def ready_to_sweep(scanner, resume=False):
    scanner.simulate(OperatorAction.MOUNT_BOARD)
    scanner.allow_motion()
    return scanner.begin_calibration(resume)


@cache
def _calibrated_home(base):
    home = base / "calibrated"
    with Scanner.open(RIG, small_workspace(home, known_intrinsics=False, sweep__stops=8)) as scanner:
        scanner.calibrate()
    return home


def calibrated_workspace(tmp_path_factory):
    """A copy, in another place, of the workspace that is calibrated once for the whole test run."""
    home = tmp_path_factory.mktemp("Büro 2") / "workspace"
    return Workspace(shutil.copytree(_calibrated_home(tmp_path_factory.getbasetemp()), home))


def skip_fitting(monkeypatch, tmp_path_factory):
    """Every fit then yields the shared calibration, which was made on the same rig."""
    fitted = Workspace(_calibrated_home(tmp_path_factory.getbasetemp())).calibrations(RIG).active().file
    monkeypatch.setattr(offline, "fit", lambda sweep, out, **_: shutil.copy(fitted, out))


def as_real(bench):
    """The bench's devices, for a scanner that must not know that they are simulated."""
    return Devices(
        {name: lambda name=name: getattr(bench, name) for name in ("camera", "projector", "stage")}, bench.clock
    )


def saved_frames(folder):
    """A digest of every image that is not a hidden, half-written one."""
    paths = (path for path in folder.rglob("*.png") if ".partial-" not in str(path))
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}
