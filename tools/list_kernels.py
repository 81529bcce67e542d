"""Write kernels.toml again, from what a small fit, scan, merge and export call: python -m tools.list_kernels"""

import json
import sys
import tempfile
from pathlib import Path

from numba import config, types

from nelu3d import Inspection, Scanner, Workspace
from nelu3d.reconstruction.compute.precompiling import LIST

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
            scanner.watch_surface().look()
    with Scanner.open("virtual-dlp", workspace) as scanner:
        for quick in (False, True):
            whole = scanner.scan_views(6, placements=2, quick=quick, device="cpu")
    Inspection.of(whole).export(home / "simplified.stl", tolerance_mm=0.1)


def spell_type(kind: types.Type) -> str | list:
    if isinstance(kind, types.Array):
        return f"{spell_type(kind.dtype)} {kind.ndim} {kind.layout}{'' if kind.mutable else ' readonly'}"
    if isinstance(kind, types.BaseNamedTuple):
        return [f"{kind.instance_class.__module__}:{kind.instance_class.__name__}", *map(spell_type, kind)]
    return [*map(spell_type, kind)] if isinstance(kind, types.BaseTuple) else str(types.unliteral(kind))


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        config.CACHE_DIR = f"{home}/kernels"  # a kernel that comes from the cache does not show those that it calls
        rehearse(Path(home))
    called = {
        f"{module}:{name}": [[*map(spell_type, signature)] for signature in value.signatures]
        for module in [module for module in sys.modules if module.startswith("nelu3d.")]
        for name, value in vars(sys.modules[module]).items()
        if getattr(value, "targetoptions", {}).get("nogil") and value.__module__ == module and value.signatures
    }
    lines = ["# Written by python -m tools.list_kernels"]
    for name, signatures in called.items():
        lines += [f'"{name}" = [', *(f"    {json.dumps(signature)}," for signature in signatures), "]"]
    LIST.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
