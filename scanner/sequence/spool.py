"""A burst's images, appended raw to one file as they come, and turned into scan folders afterwards.

Encoding a PNG takes ten times as long as the camera allows for an image.
"""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout
from pydantic import BaseModel

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.files import atomic, move
from nelu3d.core.images import write_png
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.progress import Progress
from nelu3d.scanner.sequence.folder import BURST, SPOOL, UNPAIRED, Burst
from nelu3d.scanner.sequence.pairs import measure_signature, pair_up

if TYPE_CHECKING:
    from nelu3d.drivers.camera.contract import RawFrame


WAITING_BYTES = 256 << 20  # of images that the disk has yet to take; beyond this they wait in the camera's buffers
UNPACKED_AT_ONCE = 4  # frames


class Packing(BaseModel):
    """Images lie in the spool as the camera sent them, which costs no time and the fewest bytes."""

    size_bytes: int
    shape: tuple[int, ...]
    dtype: str | None = None  # of an image that came decoded
    format_code: int = 0  # of one that did not
    row_padding: int = 0

    @classmethod
    def of(cls, image: "RawFrame | np.ndarray") -> "Packing":
        if isinstance(image, np.ndarray):
            return cls(size_bytes=image.nbytes, shape=image.shape, dtype=image.dtype.name)
        shape = image.height, image.width
        return cls(
            size_bytes=len(image.data), shape=shape, format_code=image.format_code, row_padding=image.row_padding
        )

    def unpack(self, data: bytes) -> np.ndarray:
        if self.dtype:
            return np.frombuffer(data, self.dtype).reshape(self.shape)
        from nelu3d.drivers.camera.contract import RawFrame
        from nelu3d.drivers.camera.pixels import decode

        return decode(RawFrame(data, self.format_code, self.shape[1], self.shape[0], self.row_padding, None))


def pack(image: "RawFrame | np.ndarray") -> bytes:
    return image.tobytes() if isinstance(image, np.ndarray) else image.data


class Header(BaseModel):
    burst: Burst
    info: CaptureInfo  # its time is the first pattern's
    packing: Packing
    to_flash: list[float]
    counted: bool = False  # the camera saw as many triggers as were sent
    firsts: dict[int, int] | None = None  # the pairing, once it is settled


class Spool:
    def __init__(self, folder: Path) -> None:
        self._header_path, self._images = folder / SPOOL / "header.json", folder / SPOOL / "images.raw"
        self.header = read_model(Header, self._header_path)

    @staticmethod
    def create(
        folder: Path, burst: Burst, info: CaptureInfo, packing: Packing, pattern: np.ndarray, flash: np.ndarray
    ) -> None:
        """`pattern` and `flash` are a trial pair."""
        change = measure_signature(flash, info.black_level or 0) - measure_signature(pattern, info.black_level or 0)
        header = Header(burst=burst, info=info, packing=packing, to_flash=change.tolist())
        write_json(folder / SPOOL / "header.json", header.model_dump(mode="json"))
        (folder / SPOOL / "images.raw").touch()

    def __len__(self) -> int:
        return self._images.stat().st_size // self.header.packing.size_bytes

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that appends an image on another thread. However the block ends, each is written."""
        waiting: deque[Future] = deque()
        failed = False

        def append(image: bytes) -> None:
            nonlocal failed
            if not failed:  # whatever followed half an image would be out of step
                failed = True
                file.write(image)
                failed = False

        def write(image: bytes) -> None:
            if len(image) != self.header.packing.size_bytes:
                raise DeviceError("The camera changed the size of its images.", "Close any other program that uses it.")
            while waiting and (waiting[0].done() or len(waiting) * len(image) > WAITING_BYTES):
                waiting.popleft().result()
            waiting.append(writer.submit(append, image))

        try:
            with self._images.open("ab") as file:
                try:
                    with ThreadPoolExecutor(1, "spool") as writer:
                        yield write
                finally:
                    file.flush()
                    os.fsync(file.fileno())
                for written in waiting:
                    written.result()
        except OSError as error:
            raise Refusal(
                f"Cannot write {self._images}: {error.strerror or error}.",
                "Check the disk. The frames so far are kept, and reconstruct will unpack them.",
            ) from error

    def close(self, started: datetime | None, counted: bool) -> None:
        self.header.info.time = started or self.header.info.time
        self.header.counted = counted
        self.save_header()

    def save_header(self) -> None:
        write_json(self._header_path, self.header.model_dump(mode="json"))

    def image(self, index: int) -> np.ndarray:
        packing = self.header.packing
        with self._images.open("rb") as file:
            file.seek(index * packing.size_bytes)
            return packing.unpack(file.read(packing.size_bytes))

    def keep_only(self, images: int) -> None:
        os.truncate(self._images, images * self.header.packing.size_bytes)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Unpacking cuts the spool short, so nothing else may be using it."""
    lock = FileLock(folder / ".lock", timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise Refusal(
            f"The burst in {folder} is still being recorded or unpacked.", "Wait until that is done."
        ) from None
    except OSError as error:
        raise Refusal(
            f"Cannot write in {folder}: {error.strerror}.", "Copy the burst to where you may write."
        ) from error
    try:
        yield
    finally:
        lock.release()


def finish_burst(folder: Path, progress: Progress) -> Burst:
    """Unpack a burst's spool into scan folders, or go on doing so after an interruption."""
    with holding(folder):
        return _unpack(folder, progress)


def _unpack(folder: Path, progress: Progress) -> Burst:
    spool = Spool(folder)
    header = spool.header
    if header.firsts is None:
        black_level = header.info.black_level or 0
        signatures = [
            measure_signature(spool.image(index), black_level) for index in progress.track("Pairing", range(len(spool)))
        ]
        pairing = pair_up(np.array(signatures), np.array(header.to_flash), header.burst.asked, header.counted)
        header.firsts, header.burst.timed, header.burst.kept = pairing.firsts, pairing.timed, len(pairing.firsts)
        spool.save_header()
    numbers = {first: number for number, first in header.firsts.items()}

    def save(index: int) -> None:
        if index not in numbers:
            with atomic(folder / UNPAIRED / f"image_{index:06d}.png", force=True) as draft:
                write_png(draft, spool.image(index))
        elif not (frame := folder / f"{numbers[index]:05d}").exists():
            since = timedelta(microseconds=numbers[index] * header.burst.period_us)
            time = header.info.time + since if header.burst.timed and header.info.time else None
            info = header.info.model_copy(update={"time": time})
            Capture(spool.image(index + 1), (spool.image(index),), info=info).write(frame)

    # From the end, so that the spool shrinks as the folders grow, and the disk never holds both.
    indices = [index for index in range(len(spool)) if index - 1 not in numbers][::-1]
    with ThreadPoolExecutor(UNPACKED_AT_ONCE, "unpacker") as pool:
        for done in range(0, len(indices), UNPACKED_AT_ONCE):
            progress.report("Saving", done, len(indices))
            batch = indices[done : done + UNPACKED_AT_ONCE]
            list(pool.map(save, batch))
            spool.keep_only(batch[-1])
    progress.report("Saving", len(indices), len(indices))
    write_json(folder / BURST, header.burst.model_dump())
    shutil.rmtree(move(folder / SPOOL, folder / f".{SPOOL}"))  # half a spool must never be found
    return header.burst
