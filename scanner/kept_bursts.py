"""The bursts that a front end has recorded, so that each can be reconstructed later, with no rig."""

import glob
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from core.errors import Refusal
from core.json_files import read_model, write_json
from core.progress import Progress
from scanner.history import ScanRecord
from scanner.measure.frames import result_frames
from scanner.scanner import Scanner
from scanner.sequence_folder import Burst
from scanner.workspace import Workspace

_TAKEN = "taken.json"


@dataclass(frozen=True)
class KeptBurst:
    """A burst that remembers its calibration, and how far its reconstruction had come when it was read."""

    folder: Path
    taken: ScanRecord
    frames: int | None  # None until an interrupted recording has been unpacked
    results: list[Path]

    @classmethod
    def open(cls, folder: Path) -> "KeptBurst":
        burst, taken = Burst.of(folder), read_model(ScanRecord, folder / _TAKEN)
        return cls(folder, taken, burst.kept if burst else None, result_frames(folder / "results"))

    @classmethod
    def newest(cls, workspace: Workspace, most: int) -> "list[KeptBurst]":
        found = []
        for path in sorted(workspace.home.glob(f"bursts/[!.]*/{_TAKEN}"), reverse=True)[:most]:
            with suppress(Refusal):  # one damaged record must not hide the rest
                found.append(cls.open(path.parent))
        return found

    @classmethod
    def record(cls, scanner: Scanner, frames: int, part: str, progress: Progress) -> "KeptBurst":
        """A burst that is cancelled or loses frames is remembered too, so that what was recorded can be used."""
        home, pattern = scanner.workspace.home, f"bursts/[!.]*_{glob.escape(scanner.file.key)}"
        calibration = scanner.usable_calibration().file.relative_to(home).as_posix()
        taken = ScanRecord(rig=scanner.file.name, calibration=calibration, time=datetime.now().astimezone(), part=part)
        earlier = set(home.glob(pattern))
        try:
            folder = scanner.burst(frames, part, progress=progress)
        finally:
            for made in set(home.glob(pattern)) - earlier:
                if made.name.split("_", 2)[-1] == scanner.file.key:  # and not another rig's, whose name ends so
                    write_json(made / _TAKEN, taken.model_dump(mode="json"))
        return cls.open(folder)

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

    def reconstruct(self, progress: Progress, afresh: bool = False) -> None:
        """Goes on where it stopped. Frames that give no result are refused, once all the others are saved."""
        from scanner.sequence import reconstruct_sequence

        calibration, out = self.folder.parents[1] / self.taken.calibration, self.folder / "results"
        if failed := reconstruct_sequence(self.folder, calibration, out, force=afresh, progress=progress).failed:
            name, why = next(iter(failed.items()))
            raise Refusal(f"{len(failed):,} of the frames of {self.name} gave no mesh. The first is {name}: {why}")
