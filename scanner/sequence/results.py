"""The folder of a sequence's results. It fills frame by frame, and never holds the results of two recipes."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.folders import list_entries
from nelu3d.core.json_files import read_json, read_model, write_json
from nelu3d.core.mesh_files import names_mesh_file
from nelu3d.core.outputs import FolderKind, require_free
from nelu3d.core.progress import Progress
from nelu3d.core.result import REPORT, RESULT, Result
from nelu3d.scanner.sequence.runs import Recipe, fingerprint

SEQUENCE = "sequence.json"
_DIFFERENCES = {
    "calibration": "another calibration",
    "method": "another method",
    "extrapolate": "another choice of whether to extrapolate",
    "warm": "another choice of whether to solve each frame in full",
    "version": "another version of nelu3d",
}


class _Record(BaseModel):
    recipe: Recipe
    failed: dict[str, str] = {}


@dataclass(frozen=True)
class SequenceOutcome:
    folder: Path
    solved: list[str]  # the names of the frames that have a result, in order
    earlier: int  # how many of those an earlier run had left
    failed: dict[str, str]  # the others, and why
    warnings: dict[str, int]  # each sentence in the results' reports, and how many hold it


def _holds_results(folder: Path) -> bool:
    with suppress(Refusal):
        return "recipe" in read_json(folder / SEQUENCE)
    return False


def _files(folder: Path) -> Iterator[Path]:
    if _holds_results(folder):
        yield folder / SEQUENCE
        for frame in list_entries(folder):
            with suppress(Refusal):
                yield from RESULT.files(frame) if "sequence" in read_json(frame / REPORT) else ()


_RESULTS = FolderKind("a result of a sequence", _files)


class Results:
    """Nothing in the folder is touched until there is a result to save."""

    def __init__(self, folder: Path, recipe: Recipe, force: bool) -> None:
        self.folder, self._recipe, self._force = folder, recipe, force
        self._ours = not force and _holds_results(folder)
        if self._ours:
            self._require_same_recipe()
        elif names_mesh_file(folder):
            raise Refusal(f"A sequence has a mesh for each frame, so it cannot be {folder.name}.", "Name a folder.")
        else:
            require_free(folder, force, _RESULTS)

    def done(self, frames: list[Path], progress: Progress) -> set[str]:
        """Return the frames that an earlier run has solved."""
        if not self._ours:
            return set()
        by_name = {frame.name: frame for frame in frames}
        results = [path for path in list_entries(self.folder) if (path / REPORT).is_file()]
        for result in progress.track("Checking the earlier results", results):
            made_from = read_json(result / REPORT).get("sequence", {}).get("photographs")
            if result.name not in by_name or made_from != fingerprint(by_name[result.name]):
                raise Refusal(
                    f"{result} was made from photographs that are not in this sequence.",
                    "Choose another folder, delete that result, or replace them all.",
                    Action.restart_sequence,
                )
        return {result.name for result in results}

    @contextmanager
    def saving(self) -> Iterator[Callable[[str, Result | Path], None]]:
        """Yield a function that saves a result while the next is being solved, or moves its folder here at once."""
        pending: list[Future] = []

        def wait() -> None:
            while pending:
                pending.pop().result()

        def save(name: str, result: Result | Path) -> None:
            wait()
            pending.append(saver.submit(self._save, name, result))
            if isinstance(result, Path):
                wait()

        with ThreadPoolExecutor(1, "save") as saver:
            yield save
            wait()

    def _save(self, name: str, result: Result | Path) -> None:
        if not self._ours:
            with atomic(self.folder, self._force, _RESULTS) as draft:
                write_json(draft / SEQUENCE, _Record(recipe=self._recipe).model_dump(mode="json"))
            self._ours = True
        self._require_same_recipe()  # another program may have taken the folder over
        if isinstance(result, Result):
            result.save(self.folder / name)
        else:
            with atomic(self.folder / name) as draft:
                shutil.move(result, draft)

    def close(self, solved: list[str], earlier: int, failed: dict[str, str]) -> SequenceOutcome:
        self._require_same_recipe()
        write_json(self.folder / SEQUENCE, _Record(recipe=self._recipe, failed=failed).model_dump(mode="json"))
        warnings = Counter(text for name in solved for text in read_json(self.folder / name / REPORT)["warnings"])
        return SequenceOutcome(self.folder, solved, earlier, failed, dict(warnings))

    def _require_same_recipe(self) -> None:
        theirs = read_model(_Record, self.folder / SEQUENCE).recipe
        differences = [text for key, text in _DIFFERENCES.items() if getattr(theirs, key) != getattr(self._recipe, key)]
        if differences:
            raise Refusal(
                f"The results in {self.folder} were made with {' and '.join(differences)}.",
                "Use the same settings as before, choose another folder, or replace them.",
                Action.restart_sequence,
            )
