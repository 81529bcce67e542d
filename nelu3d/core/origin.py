"""Where a mesh came from and how far it can be trusted. An exported file carries this in its comments."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

# Warnings that later steps look for in a report.
UNCHECKED = "Not checked for drift"
FAILED_VERIFICATION = "failed, so this rig may be out of tolerance."
ANOTHER_CAMERA = (
    "The photographs lack the sensor's grain that the calibration has. Either they were compressed or filtered, or "
    "they are from another rig, and the mesh is then wrong."
)
SCALE_UNVERIFIED = "Scale unverified: the calibration had only one scale reference, the print or the stage."

HEADER_BYTES = 65536  # at the start of a file, in which its comments lie
_STAMP = re.compile(rb"nelu3d (?:mm|in)\b((?: [a-z]+(?:=[\w.]+)?)*)")
_DETAILS = re.compile(rb"nelu3d origin ([\w+/=]+)")
_LINE = 200  # characters; some readers of PLY fail on a long comment
_MAX_TEXT = 500  # characters of a name or a warning


def is_in_inches(header: bytes) -> bool:
    return bool((stamp := _STAMP.search(header)) and stamp[0].startswith(b"nelu3d in"))


@dataclass(frozen=True, eq=False)
class Origin:
    report: dict = field(default_factory=dict)  # the result's, or as much of it as a file has kept
    sigma_mm: "np.ndarray | None" = None  # along each vertex's normal; NaN where the surface is made up
    shared_sigma_mm: "np.ndarray | None" = None  # the part of that which a whole face has in common
    usual_sigma_mm: float | None = None  # for every vertex, from a format that cannot keep one for each
    closed: bool = False  # some of the surface is made up
    in_millimetres: bool = True  # a mesh from another program does not state its units
    simplified: bool = False  # too few of the measured points are left to judge

    @property
    def simulated(self) -> bool:
        rig = (self.report.get("capture") or {}).get("rig") or {}
        return bool(self.report.get("simulated")) or "virtual kind" in rig  # older results say it only so

    @property
    def calibration(self) -> dict:
        return self.report.get("calibration") or {}

    @property
    def unchecked(self) -> bool:
        """Say whether the projector may have drifted unnoticed. A merge measures that, and counts it in its sigma."""
        if "drift" not in self.report or self.report.get("stretch"):
            return False
        drifts = self.report["drift"].values() if "views" in self.report else [self.report["drift"]]
        return not all(drift and drift.get("checked") for drift in drifts)

    @property
    def failed_verification(self) -> bool:
        return any(FAILED_VERIFICATION in warning for warning in self.report.get("warnings", ()))

    @property
    def of_another_camera(self) -> bool:
        return ANOTHER_CAMERA in self.report.get("warnings", ())

    def at(self, vertices: "np.ndarray") -> "Origin":
        """Keep the sigmas of these vertices only."""
        sigma_mm, shared_mm = (
            each if each is None else each[vertices] for each in (self.sigma_mm, self.shared_sigma_mm)
        )
        return replace(self, sigma_mm=sigma_mm, shared_sigma_mm=shared_mm)

    def comments(self, units: str = "mm") -> list[str]:
        """The first line fits the 80 bytes of an STL's header, and is enough to keep a doubtful scan from passing."""
        import numpy as np

        marks = {
            "simulated": self.simulated,
            "closed": self.closed,
            "few": self.simplified,
            "unchecked": self.unchecked,
        }
        marks |= {
            "failed": self.failed_verification,
            "alien": self.of_another_camera,
            "unitless": not self.in_millimetres,
        }
        words = [word for word, holds in marks.items() if holds]
        known = None if self.sigma_mm is None else self.sigma_mm[np.isfinite(self.sigma_mm)]
        if sigma_mm := np.quantile(known, 0.9) if known is not None and len(known) else self.usual_sigma_mm:
            words.append(f"sigma={sigma_mm:.4f}")
        if self.calibration.get("id"):
            words.append(f"cal={self.calibration['id']}")
        capture = self.report.get("capture") or {}
        details = {
            "capture": {key: capture[key][:_MAX_TEXT] for key in ("part", "operator", "time") if capture.get(key)},
            "calibration": self.calibration,
            "warnings": [warning[:_MAX_TEXT] for warning in self.report.get("warnings", ())[:20]],
        }
        coded = base64.b64encode(json.dumps(details).encode()).decode()  # so that no name can break the header
        lines = [f"nelu3d origin {coded[at : at + _LINE]}" for at in range(0, len(coded), _LINE)]
        return [" ".join([f"nelu3d {units}", *words]), *lines]

    @classmethod
    def from_comments(cls, header: bytes) -> "Origin":
        if not (stamp := _STAMP.search(header)):
            return cls(in_millimetres=b"nelu3d, millimetres" in header or b"comment millimetres," in header)
        marks = dict(word.partition("=")[::2] for word in stamp[1].decode().split())
        warnings = [f"The last verification {FAILED_VERIFICATION}"] * ("failed" in marks)
        warnings += [ANOTHER_CAMERA] * ("alien" in marks)
        report = {"calibration": {"id": marks.get("cal")}, "warnings": warnings}
        sigma_mm = None
        with suppress(ValueError, TypeError):  # another program has cut the comments short
            sigma_mm = float(marks.get("sigma", 0)) or None
            report |= json.loads(base64.b64decode(b"".join(_DETAILS.findall(header))))
        marked = {"simulated": "simulated" in marks} | ({"drift": {"checked": False}} if "unchecked" in marks else {})
        return cls(report | marked, None, None, sigma_mm, "closed" in marks, "unitless" not in marks, "few" in marks)
