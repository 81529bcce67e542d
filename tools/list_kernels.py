"""Write kernels.toml again, from what a small fit, scan and merge call: python -m tools.list_kernels"""

import json
import tempfile
from pathlib import Path
from unittest import mock

from numba.core.compiler_lock import global_compiler_lock

from nelu3d import Scanner, Workspace
from nelu3d.reconstruction.compute.kernel_list import LIST, spelled
from nelu3d.reconstruction.compute.kernels import Kernel

SMALL = {"virtual.width": 400, "virtual.height": 300}
RIGS = {"virtual-dlp": SMALL | {"sweep.stops": 7}, "virtual-webcam": {"virtual.width": 640, "virtual.height": 480}}


def rehearse(home: Path) -> None:
    workspace = Workspace(home)
    for rig, settings in RIGS.items():
        workspace.edit_rig(rig, settings)
        with Scanner.open(rig, workspace) as scanner:
            scanner.calibrate(device="cpu")
            for quick in (False, True):
                scanner.scan(quick=quick, device="cpu")
    with Scanner.open("virtual-dlp", workspace) as scanner:
        for quick in (False, True):
            scanner.scan_views(6, placements=2, quick=quick, device="cpu")


def main() -> None:
    called: dict[str, list] = {}
    compile_kernel = Kernel.compile

    def noted(kernel: Kernel, signature: tuple) -> object:
        if not global_compiler_lock.is_locked():  # or else another kernel calls it, and includes it
            signatures = called.setdefault(f"{kernel.py_func.__module__}:{kernel.py_func.__name__}", [])
            if (spelling := [*map(spelled, signature)]) not in signatures:
                signatures.append(spelling)
        return compile_kernel(kernel, signature)

    with tempfile.TemporaryDirectory() as home, mock.patch.object(Kernel, "compile", noted):
        rehearse(Path(home))
    lines = ["# Written by python -m tools.list_kernels"]
    for name, signatures in called.items():
        lines += [f'"{name}" = [', *(f"    {json.dumps(signature)}," for signature in signatures), "]"]
    LIST.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
