"""The bursts in the workspace, each of which can be reconstructed later, with no rig."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_model
from nelu3d.core.progress import Progress
from nelu3d.core.result import result_frames
from nelu3d.scanner.sequence.folder import TAKEN, Burst
from nelu3d.scanner.workspace.history import ScanRecord
from nelu3d.scanner.workspace.workspace import Workspace


@dataclass(frozen=True)
class KeptBurst:
    """A kept burst knows its calibration, and how far its reconstruction had come when it was read."""

    folder: Path
    taken: ScanRecord
    frames: int | None  # None until an interrupted recording has been unpacked
    results: list[Path]

    @classmethod
    def open(cls, folder: Path) -> "KeptBurst":
        burst, taken = Burst.of(folder), read_model(ScanRecord, folder / TAKEN)
        return cls(folder, taken, burst.kept if burst else None, result_frames(folder / "results"))

    @classmethod
    def newest(cls, workspace: Workspace, max_count: int) -> "list[KeptBurst]":
        found = []
        for path in sorted(workspace.home.glob(f"bursts/[!.]*/{TAKEN}"), reverse=True)[:max_count]:
            with suppress(Refusal):  # one damaged record must not hide the rest
                found.append(cls.open(path.parent))
        return found

    @property
    def name(self) -> str:
        return self.taken.part or f"Burst {self.taken.time.astimezone():%H.%M.%S}"

    @property
    def finished(self) -> bool:
        return len(self.results) == self.frames

    @property
    def state(self) -> str:
        if self.frames is None:
            return "Its recording was interrupted"
        return f"{len(self.results):,} of {self.frames:,} frames reconstructed"

    def reconstruct(self, progress: Progress, afresh: bool = False, extrapolate: bool = False) -> None:
        """Go on where it stopped. Frames that give no result are refused, once all the others are saved."""
        from nelu3d.scanner.sequence.solving import reconstruct_sequence

        calibration, out = self.folder.parents[1] / self.taken.calibration, self.folder / "results"
        outcome = reconstruct_sequence(
            self.folder, calibration, out, extrapolate=extrapolate, force=afresh, progress=progress
        )
        if failed := outcome.failed:
            name, why = next(iter(failed.items()))
            raise Refusal(f"{len(failed):,} of the frames of {self.name} gave no mesh.", f"The first is {name}: {why}")
