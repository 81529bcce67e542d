"""A scan as one ZIP file that holds its calibration, so that it can be reconstructed on another computer."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, move, safe_name
from nelu3d.core.limits import require_count, require_disk
from nelu3d.core.outputs import FileKind
from nelu3d.core.progress import Progress
from nelu3d.scanner.workspace.history import OWN_CALIBRATION, RECORD, Scan
from nelu3d.scanner.workspace.workspace import Workspace

SUFFIX = ".zip"
_MAX_FILES = 100_000


def export_scan(scan: Scan, out: Path | str, force: bool = False, progress: Progress | None = None) -> Path:
    out = Path(out)
    if out.is_dir() or out.resolve().is_relative_to(scan.folder.resolve()):
        raise Refusal(f"{out} is a folder, or lies inside the scan.", f"Name a file, such as {scan.name}{SUFFIX}.")
    CalibrationSummary.read(scan.calibration_file)
    names = (path.relative_to(scan.folder) for path in sorted(scan.folder.rglob("*")) if path.is_file())
    files = {name: scan.folder / name for name in names if not any(part.startswith(".") for part in name.parts)}
    files[Path(OWN_CALIBRATION)] = scan.calibration_file
    with (
        atomic(out, force, FileKind("a ZIP file", (SUFFIX,), b"PK\3\4")) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        for name in (progress or Progress()).track("Packing", list(files)):
            archive.write(files[name], scan.name / name)
    return out


def import_scan(workspace: Workspace, file: Path | str, progress: Progress | None = None) -> Scan:
    """The workspace's own rigs and calibrations are left as they are."""
    file = Path(file)
    try:
        with zipfile.ZipFile(file) as archive:
            return _unpack(archive, file, workspace, progress or Progress())
    except OSError as error:
        raise Refusal(f"Cannot read {file}: {error.strerror or error}.", "Check its name and permissions.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise Refusal(f"{file.name} is damaged, or is not an exported scan.", "Copy or export it again.") from error


def _unpack(archive: zipfile.ZipFile, file: Path, workspace: Workspace, progress: Progress) -> Scan:
    members = archive.infolist()
    require_count(len(members), _MAX_FILES, "files", file.name)
    paths = {PurePosixPath(member.filename) for member in members}
    tops = [path.parent for path in paths if path.name == RECORD and path.with_name(OWN_CALIBRATION) in paths]
    if len(tops) != 1 or ".." in tops[0].parts or tops[0].is_absolute():
        raise Refusal(f"{file.name} does not hold one scan with its calibration.", "Export the scan again.")
    require_disk(workspace.home, sum(member.file_size for member in members), f"Importing {file.name}")
    folder = workspace.free_path("scans", safe_name(tops[0].name or file.stem))
    with atomic(folder) as draft:
        unpacked = draft.with_name(".unpacked")
        for member in progress.track("Unpacking", members):
            archive.extract(member, unpacked)
        move(unpacked / tops[0], draft)
        CalibrationSummary.read(draft / OWN_CALIBRATION)
        record = Scan.open(draft).record
        for known in workspace.scans():
            if (known.record.time, known.record.rig) == (record.time, record.rig):
                raise Refusal(
                    f"This scan is here already, as {known.name}.", "To replace it, move it to the bin first."
                )
    return Scan.open(folder)
