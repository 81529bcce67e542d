"""Spreading runs of frames over a Dask cluster. Photographs and results travel with the tasks, so no disk is shared."""

import io
import os
import time
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_bytes
from nelu3d.core.progress import Progress
from nelu3d.core.version import VERSION
from nelu3d.reconstruction.settings import Settings
from nelu3d.scanner.sequence.folder import shared_empty
from nelu3d.scanner.sequence.runs import Recipe, Run, solve_run

if TYPE_CHECKING:
    from distributed import Client, Future

    from nelu3d.reconstruction.field.calibration import Calibration
    from nelu3d.reconstruction.whole.solved_view import SolvedView

CONNECT_S = 15
NO_WORKER_S = 600  # a batch system may take minutes to start one
_POLL_S = 0.2
_GO_ON = "The results so far are kept: run the same command again to go on."
# Scattered data would be lost with its worker, so it travels as part of a task, which the scheduler keeps.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

Solved = tuple[bytes, dict[str, str]]  # a zip of result folders, and why the other frames have none


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client
    except ImportError:
        raise Refusal("A cluster needs Dask.", 'Install it with: pip install "nelu3d[cluster]"') from None
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise Refusal(
            f"No Dask scheduler answers at {address} ({error}).", "Give the address that dask scheduler prints."
        ) from error
    with client:
        yield client


def solve_runs(
    client: "Client", folder: Path, runs: list[Run], recipe: Recipe, calibration: Path, device: str, progress: Progress
) -> Iterator[tuple[str, Path | str]]:
    """Yield each wanted frame's name, with a temporary folder that holds its result, or with why it has none."""
    calibration_file, waiting, sent = read_bytes(calibration), deque(runs), dict["Future", Run]()
    for workers in _watch_workers(client, progress):
        if not (waiting or sent):
            return
        while waiting and len(sent) <= workers:  # one in hand, and no more of a long sequence in memory than that
            run = waiting.popleft()
            frames = [folder / name for name in run.surroundings]
            photographs = _zip(folder, filter(None, [*frames, shared_empty(folder)]))
            sent[
                _submit(
                    client, _solve_zipped_run, photographs, os.fspath(folder), run, recipe, calibration_file, device
                )
            ] = run
        finished = [future for future in sent if future.done()]
        for future in finished:
            results, failed = _collect(future, sent.pop(future))
            yield from failed.items()
            with _unzip(results) as arrived:
                yield from ((path.name, path) for path in sorted(arrived.iterdir()))
        progress.sleep(0 if finished else _POLL_S)


def solve_views(
    address: str, captures: Iterable[Capture], calibration: Path, settings: Settings, progress: Progress
) -> Iterator["SolvedView | Refusal"]:
    """Solve the views of a whole object, in order."""
    from distributed import KilledWorker

    calibration_file, sent, waiting = read_bytes(calibration), deque["Future"](), iter(captures)
    with connect(address) as client:
        for workers in _watch_workers(client, progress):
            while len(sent) <= workers and (capture := next(waiting, None)):
                sent.append(_submit(client, _solve_view, VERSION, capture, calibration_file, settings))
            if not sent:
                return
            progress.sleep(0 if sent[0].done() else _POLL_S)
            while sent and sent[0].done():
                try:
                    with _refusing_cluster_faults():
                        outcome = sent.popleft().result()
                except KilledWorker as error:
                    raise Refusal("Every worker that took a view died.", "Give the workers more memory.") from error
                yield outcome


def _submit(client: "Client", work: Callable, *arguments: object) -> "Future":
    import dask.config

    with _refusing_cluster_faults(), dask.config.set(_LARGE_TASKS):
        return client.submit(work, *arguments, pure=False)


def _solve_view(version: str, capture: Capture, calibration_file: bytes, settings: Settings) -> "SolvedView | Refusal":
    """This runs on a worker."""
    from nelu3d.reconstruction.whole.solved_view import try_solve_view

    _require_version(version)
    return try_solve_view(capture, _load_calibration(calibration_file), settings)


def _watch_workers(client: "Client", progress: Progress) -> Iterator[int]:
    """Yield the number of workers, for as long as it is asked for."""
    worker_seen_s = time.monotonic()
    while True:
        with _refusing_cluster_faults():
            workers = len(client.nthreads())
        if workers:
            worker_seen_s = time.monotonic()
        elif time.monotonic() - worker_seen_s > NO_WORKER_S:
            raise Refusal("The cluster has no worker.", f"Start one with dask worker. {_GO_ON}")
        else:
            progress.report("Waiting for a worker", 0, 1)
        yield workers


def _require_version(version: str) -> None:
    if version != VERSION:
        raise Refusal(f"A worker has nelu3d {VERSION}, not {version}.", f"Install one version everywhere. {_GO_ON}")


def _collect(future: "Future", run: Run) -> Solved:
    from distributed import KilledWorker

    try:
        with _refusing_cluster_faults():
            return future.result()
    except KilledWorker:
        reason = "Every worker that took this run of frames died. Give the workers more memory, and run again."
        return _zip(Path(), []), dict.fromkeys(run.wanted, reason)


@contextmanager
def _refusing_cluster_faults() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError) as error:
        raise Refusal(f"The cluster has failed ({error}).", f"Check its scheduler. {_GO_ON}") from error
    except ImportError as error:
        raise Refusal(
            f"A worker cannot run nelu3d ({error}).", "Install it on every machine of the cluster."
        ) from error


def _solve_zipped_run(
    photographs: bytes, source: str, run: Run, recipe: Recipe, calibration_file: bytes, device: str
) -> Solved:
    """This runs on a worker. `source` is where the user knows the photographs to be."""
    _require_version(recipe.version)
    failed = {}
    with _unzip(photographs) as folder, TemporaryDirectory() as out:
        for name, outcome in solve_run(folder, run, recipe, _load_calibration(calibration_file), device, Progress()):
            if isinstance(outcome, str):
                failed[name] = outcome.replace(str(folder), source)
            else:
                outcome.save(Path(out, name))
        return _zip(Path(out), Path(out).iterdir(), zipfile.ZIP_DEFLATED), failed


@lru_cache(maxsize=1)
def _load_calibration(calibration_file: bytes) -> "Calibration":
    from nelu3d.reconstruction.field.calibration import Calibration

    with TemporaryDirectory() as folder:
        path = Path(folder, "calibration")
        path.write_bytes(calibration_file)
        return Calibration.load(path)


def _zip(root: Path, folders: Iterable[Path], compression: int = zipfile.ZIP_STORED) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression, compresslevel=1, strict_timestamps=False) as archive:
        for folder in folders:
            for path in (folder, *folder.rglob("*")):
                try:
                    archive.write(path, path.relative_to(root))
                except OSError:  # an empty file in its place has the frame reported as damaged
                    archive.writestr(path.relative_to(root).as_posix(), b"")
    return data.getvalue()


@contextmanager
def _unzip(data: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(folder)
        yield Path(folder)
