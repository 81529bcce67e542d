"""The views of a whole object in its scan's folder, and the plan by which the rest will be taken.

A view is entered in the plan before its frames are moved in, so a crash at any moment loses none that was complete.
"""

import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, move
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.views import MAX_VIEWS, ViewLabel, write_labels
from nelu3d.scanner.workspace.history import RECORD, THUMBNAIL, Scan, ScanRecord

PLAN, TAKES, THUMBNAILS, DROPPED = "plan.json", "takes", "thumbnails", "dropped"


class Entry(BaseModel, frozen=True):
    name: str = Field(pattern=r"^[0-9]{3,6}$")
    placement: int  # counted from 1
    step: int  # which of the placement's evenly spaced angles it stands for
    run: int = 0  # the angles of one run share their zero
    angle_deg: float | None = None  # as the table read it
    dropped: bool = False

    @property
    def label(self) -> ViewLabel:
        return ViewLabel(self.name, f"{self.placement}-{self.run}" if self.run else str(self.placement), self.angle_deg)


class Plan(BaseModel):
    steps: int = Field(ge=1, le=MAX_VIEWS)  # views in the present placement
    placement: int = 1
    placements: int | None = None  # how many were asked for
    entries: list[Entry] = []
    merged: bool = False  # whether the result holds exactly these views


@dataclass
class KeptViews:
    scan: Scan
    plan: Plan

    @classmethod
    def begin(cls, folder: Path, record: ScanRecord, placements: int | None) -> Self:
        """Nothing is written until the first view is."""
        return cls(Scan(folder, record), Plan(steps=record.views, placements=placements))

    @classmethod
    def open(cls, scan: Scan) -> Self:
        if not scan.is_whole:
            raise Refusal(f"The scan {scan.name} has one view, and is not a whole object.", "Name another scan.")
        kept = cls(scan, read_model(Plan, scan.folder / PLAN))
        kept.plan.entries = [each for each in kept.plan.entries if each.dropped or kept.folder_of(each).is_dir()]
        return kept

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.plan.entries if not entry.dropped]

    @property
    def present(self) -> list[Entry]:
        """Return the entries of the placement in which the part now lies, dropped or not."""
        return [entry for entry in self.plan.entries if entry.placement == self.plan.placement]

    @property
    def missing_steps(self) -> list[int]:
        return sorted(set(range(self.plan.steps)) - {entry.step for entry in self.present})

    @property
    def next_name(self) -> str:
        return f"{max((int(entry.name) for entry in self.plan.entries), default=-1) + 1:03d}"

    def named(self, name: str | int) -> Entry:
        text = str(name).strip()
        if found := [entry for entry in self.entries if text.isdecimal() and entry.name == text.zfill(3)]:
            return found[0]
        names = ", ".join(entry.name for entry in self.entries) or "none"
        raise Refusal(f"The scan {self.scan.name} has no view {name}.", f"It has {names}.")

    def folder_of(self, entry: Entry) -> Path:
        return self.scan.views_folder / entry.name

    def thumbnail_of(self, entry: Entry) -> Path:
        return self.scan.folder / THUMBNAILS / f"{entry.name}.png"

    def unused_take(self) -> Path:
        """Return where to capture the next view. A spoiled one stays there, outside the views."""
        if not self.scan.folder.exists():
            with atomic(self.scan.folder) as draft:
                self._write_records(draft)
        return _unused(self.scan.folder / TAKES, self.next_name)

    def add(self, entry: Entry, taken: Scan, replacing: Entry | None = None) -> None:
        """Move a captured scan's frames in among the views. What it replaces is set aside, and not deleted."""
        if replacing:
            self.drop(replacing)
            self.plan.entries = [entry if each.name == replacing.name else each for each in self.plan.entries]
        else:
            self.plan.entries = [*self.plan.entries, entry]
        warnings = list(dict.fromkeys([*self.scan.record.warnings, *taken.record.warnings]))
        self.scan = Scan(self.scan.folder, self.scan.record.model_copy(update={"warnings": warnings}))
        self._changed()
        _move(taken.frames_folder, self.folder_of(entry))
        if not self.scan.thumbnail.exists():
            with atomic(self.scan.folder / THUMBNAIL) as draft:
                shutil.copyfile(taken.thumbnail, draft)
        _move(taken.thumbnail, self.thumbnail_of(entry))
        shutil.rmtree(taken.folder, ignore_errors=True)
        self._write_table()

    def drop(self, entry: Entry) -> None:
        _move(self.folder_of(entry), _unused(self.scan.folder / DROPPED, entry.name))
        dropped = entry.model_copy(update={"dropped": True})
        self.plan.entries = [dropped if each == entry else each for each in self.plan.entries]
        self._changed()
        self._write_table()

    def save(self) -> None:
        if self.scan.folder.exists():
            self._write_records(self.scan.folder)

    def _changed(self) -> None:
        self.plan.merged = False
        self.save()

    def _write_records(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_json(folder / PLAN, self.plan.model_dump(mode="json"))
        record = Scan.open(folder).record if (folder / RECORD).exists() else self.scan.record  # it may be corrected
        write_json(folder / RECORD, record.model_dump(mode="json") | {"warnings": self.scan.record.warnings})

    def _write_table(self) -> None:
        write_labels(self.scan.views_folder, [entry.label for entry in self.entries])


def _unused(folder: Path, name: str) -> Path:
    return next(path for index in count(1) if not (path := folder / f"{name}-{index}").exists())


def _move(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        move(source, target)
    except OSError as error:
        raise Refusal(
            f"{source} cannot be moved ({error.strerror}).", "Close any program that has it open, and go on."
        ) from error
