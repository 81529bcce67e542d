"""One whole object, from its first view to its mesh. Every view is on the disk before the table turns again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import Timeout

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_count
from nelu3d.core.progress import Progress
from nelu3d.core.views import MAX_VIEWS
from nelu3d.core.whole import Whole
from nelu3d.drivers.devices import DeviceName
from nelu3d.reconstruction.settings import DEFAULTS, ROUGH, Settings
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.turning.kept_views import Entry, KeptViews
from nelu3d.scanner.turning.merging import BackgroundSolver
from nelu3d.scanner.turning.rotation import Bench, ByHand, OnTurntable
from nelu3d.scanner.workspace.history import Scan
from nelu3d.scanner.workspace.rig_lock import capture_lock

MIN_VIEWS = 2


@dataclass(frozen=True)
class View:
    name: str
    placement: int  # counted from 1
    angle_deg: float | None  # None for a part that was turned by hand
    thumbnail: Path
    problem: Refusal | None  # why it gave no surface, once it has been solved


def require_views(views: int, placements: int | None = None, before: int = 0) -> None:
    if placements is not None and placements < 1:
        raise Refusal(f"A whole object cannot be made from {placements} placements.", "Take 1 or more.")
    if views < MIN_VIEWS:
        raise Refusal(
            f"A whole object cannot be made from fewer than {MIN_VIEWS} views.", "Take 8 or more for most parts."
        )
    require_count(before + views * (placements or 1), MAX_VIEWS, "views", "The whole object")


class ViewSession:
    """`views` may be read from any thread. Close it, to end the solving in the background."""

    def __init__(self, scanner: Bench, kept: KeptViews) -> None:
        self._scanner, self._kept, self._lock = scanner, kept, capture_lock(kept.scan.folder)
        self._solver = BackgroundSolver(kept.scan.views_folder, kept.scan.calibration_file)
        has_table = scanner.guard.profile.has_turntable
        self._turning = (OnTurntable if has_table else ByHand)(scanner, kept)
        self._devices: list[DeviceName] = ["camera", "projector"]
        self._devices += ["turntable"] if has_table else []
        for entry in kept.entries:
            self._solver.begin(entry.name)

    def close(self) -> None:
        self._solver.close()
        self._lock.release(force=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def scan(self) -> Scan:
        return self._kept.scan

    @property
    def placement(self) -> int:
        """Return the placement in which the part now lies, counted from 1."""
        return self._kept.plan.placement

    @property
    def views_missing(self) -> int:
        """Count the views still to be taken in the present placement."""
        return len(self._kept.missing_steps)

    @property
    def views(self) -> list[View]:
        return [self._view(entry) for entry in self._kept.entries]

    def capture_placement(
        self, progress: Progress | None = None, on_view: Callable[[View], object] = lambda view: None
    ) -> None:
        """Turn the part, and take the views that its placement still lacks. After a fault, call it again."""
        if not self.views_missing:
            return
        with self._scanner.guard.using(progress, *self._devices) as progress:
            self._require_its_calibration()
            task, total = f"Taking the views of placement {self.placement}", self._kept.plan.steps
            for step in self._turning.in_order(self._kept.missing_steps):
                progress.report(task, total - self.views_missing, total)
                on_view(self._take(step, progress))
            progress.report(task, total, total)

    def next_placement(self, views: int | None = None) -> None:
        """Say that the part has been turned over. The new placement has as many views as the last, or `views`."""
        plan = self._kept.plan
        require_views(plan.steps if views is None else views, before=len(self._kept.entries))
        self._require_its_calibration()
        plan.placement += bool(self._kept.present)
        plan.steps, plan.merged = views or plan.steps, False
        self._kept.save()

    def retake(self, name: str | int, progress: Progress | None = None) -> View:
        """Turn back to a view, and take it again. Its earlier frames are set aside once the new ones are saved."""
        entry = self._kept.named(name)
        if entry.placement != self.placement:
            raise Refusal(
                f"The part has been turned over since view {entry.name}, which therefore cannot be taken again.",
                "Drop that view, and add a placement if its side is then missing.",
            )
        with self._scanner.guard.using(progress, *self._devices) as progress:
            self._require_its_calibration()
            return self._take(entry.step, progress, replacing=entry)

    def drop(self, name: str | int) -> None:
        """Leave a view out. Its frames move to the folder `dropped`."""
        entry = self._kept.named(name)
        self._solver.finish()
        self._kept.drop(entry)

    def preview(self, progress: Progress | None = None, device: str = "auto") -> Whole:
        """Merge the views so far quickly and coarsely, and save nothing."""
        return self._merge_with(progress, device, ROUGH)

    def merge(self, progress: Progress | None = None, device: str = "auto") -> Whole:
        """Merge the views, and keep the result in the scan in place of any earlier one. It uses no device."""
        whole = self._merge_with(progress, device, DEFAULTS)
        Scan.open(self.scan.folder).keep(whole)
        self._kept.plan.merged = True
        self._kept.save()
        self._lock.release(force=True)
        return whole

    def take_placements(self, progress: Progress) -> None:
        """Take as many as were asked for, or else go on while the operator wants another."""
        operator, told = self._scanner.operator, set()

        def tell_problems(_: object) -> None:
            for view in self.views:
                if view.problem and view.name not in told:
                    told.add(view.name)
                    operator.tell(f"Warning: view {view.name} gave no surface. {view.problem.text}")

        if self.views:
            operator.tell(f"Going on with {len(self.views)} views already saved.")
        self.capture_placement(progress, tell_problems)
        while self._ask_to_turn_over():
            self.next_placement()
            self.capture_placement(progress, tell_problems)

    def merge_placements(self, progress: Progress, device: str) -> Whole:
        """If the views can be joined in several ways, the operator is offered the placement that decides it."""
        while True:
            try:
                return self.merge(progress, device)
            except Refusal as refusal:
                if not (
                    refusal.action is Action.add_placement
                    and self._scanner.operator.agree(f"{refusal.text} Take that placement now?")
                    and self._scanner.operator.do(OperatorAction.LAY_OTHERWISE)
                ):
                    raise
            self.next_placement()
            self.capture_placement(progress)

    def _ask_to_turn_over(self) -> bool:
        operator, asked = self._scanner.operator, self._kept.plan.placements
        if asked is None:
            question = "The side on which the part lies has not been seen. Turn it over, and take another placement?"
            return operator.agree(question) and operator.do(OperatorAction.TURN_OVER)
        if self.placement >= asked:
            return False
        if self._scanner.simulate(OperatorAction.TURN_OVER) or operator.do(OperatorAction.TURN_OVER):
            return True
        raise Refusal(
            "Nobody is there to turn the part over.", "Scan from a terminal or the window, or take one placement."
        )

    def _merge_with(self, progress: Progress | None, device: str, settings: Settings) -> Whole:
        labels = [entry.label for entry in self._kept.entries]
        return self._solver.merge(labels, progress or Progress(), device, settings)

    def _take(self, step: int, progress: Progress, replacing: Entry | None = None) -> View:
        with suppress(Timeout):  # an earlier session of this scan was never closed, and still guards it
            self._lock.acquire()
        kept = self._kept
        run, angle_deg = self._turning.turn_to(step, progress)
        name = replacing.name if replacing else kept.next_name
        taken = self._scanner.capture_into(kept.unused_take(), kept.scan.record, progress.without("Capturing"))
        if replacing:
            self._solver.finish()
        entry = Entry(name=name, placement=self.placement, step=step, run=run, angle_deg=angle_deg)
        kept.add(entry, taken, replacing)
        self._solver.begin(name)
        return self._view(entry)

    def _view(self, entry: Entry) -> View:
        thumbnail, problem = self._kept.thumbnail_of(entry), self._solver.problem(entry.name)
        return View(entry.name, entry.placement, entry.angle_deg, thumbnail, problem)

    def _require_its_calibration(self) -> None:
        if self._scanner.usable_calibration().file != self.scan.calibration_file:
            raise Refusal(
                f"The rig's calibration is not the one under which the scan {self.scan.name} was begun.",
                "Merge the views that it has, or start the object again.",
            )
