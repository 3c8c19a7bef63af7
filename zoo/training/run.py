"""A run's folder: who may write it, what it was started with, and its checkpoint."""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from zoo.errors import InputError
from zoo.files import replacing
from zoo.tasks.predictor import Details
from zoo.tasks.store import DESCRIPTION, read_description

FORMAT = 1
RECORD = "run.json"
# No file of a run has a shape's suffix, so a run may lie inside its own data folder.
CHECKPOINT = "checkpoint.zip"
LOCK = ".lock"
LEFTOVERS = (LOCK, ".partial-", ".DS_Store")
# These change how a run is carried out, but not what it learns.
FREE_BINDINGS = {"zoo.train.steps", "zoo.train.jit", "zoo.train.checkpoint_seconds"}


@dataclass
class Record:
    """The content of `run.json`.

    Attributes:
        settings: Every gin binding and command-line option, as text.
        data: The name and content hash of everything trained on.
        details: A hash of each detail as training left it, to tell which the user has since set.
        measured: The seconds spent on steps, and the percentage of them spent waiting for input.
    """

    settings: dict[str, str]
    data: dict[str, str]
    steps: int
    finished: bool = False
    details: dict[str, str] = field(default_factory=dict)
    measured: dict[str, float] = field(default_factory=dict)


class Run:
    """A folder that this process has locked.

    Attributes:
        record: None when the folder holds no work to lose.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        worked = (folder / CHECKPOINT).exists() or (folder / DESCRIPTION).exists()
        self.record = _read_record(folder) if worked else None

    def check_settings(self, settings: dict[str, str]) -> None:
        if self.record is None:
            return
        old = self.record.settings
        changes = [
            f"{_short(name)} was {old.get(name, 'unset')} and is {settings.get(name, 'unset')}"
            for name in sorted((old.keys() | settings.keys()) - FREE_BINDINGS)
            if old.get(name) != settings.get(name)
        ]
        self._refuse("another config", changes)

    def check_plan(self, data: dict[str, str], steps: int) -> None:
        if self.record is None:
            return
        old = self.record.data
        changes = [
            f"{name} {'is new' if name not in old else 'changed' if name in data else 'is gone'}"
            for name in sorted(old.keys() | data.keys())
            if old.get(name) != data.get(name)
        ]
        self._refuse("other data", changes)
        if steps < self.record.steps:
            self._refuse("more steps", [f"train.steps was {self.record.steps} and is {steps}"])

    def is_finished(self, steps: int) -> bool:
        done = self.record is not None and self.record.finished and self.record.steps == steps
        return done and (self.folder / DESCRIPTION).exists()

    def write_record(self, record: Record) -> None:
        self.write(RECORD, json.dumps({"format": FORMAT, **asdict(record)}, indent=1).encode())
        self.record = record

    def write(self, name: str, content: bytes) -> None:
        with writing(self.folder / name), replacing(self.folder / name) as partial:
            partial.write_bytes(content)

    def read_checkpoint(self) -> bytes:
        """What `pack` made, or nothing for a run that has not begun."""
        if (self.folder / CHECKPOINT).exists():
            return (self.folder / CHECKPOINT).read_bytes()
        if (self.folder / DESCRIPTION).exists():
            raise InputError(self.folder, f"has lost its {CHECKPOINT}; fine-tune it with --from")
        return b""

    def users_details(self) -> Details:
        """What the user has added to an earlier model of this run, such as the atoms' names."""
        if self.record is None or not self.record.details:
            return {}
        if not (self.folder / DESCRIPTION).exists():
            return {}
        details = read_description(self.folder).details
        hashes = detail_hashes(details)
        return {k: v for k, v in details.items() if hashes[k] != self.record.details.get(k)}

    def _refuse(self, what: str, changes: list[str]) -> None:
        if changes:
            more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
            listed = "; ".join(changes[:3]) + more
            raise InputError(self.folder, f"was started with {what} ({listed}); use a new --out")


@contextmanager
def open_run(folder: Path) -> Iterator[Run]:
    """Locks a folder that is absent, empty or a run. One made here and left unused is removed."""
    made = not folder.exists()
    if not made and not folder.is_dir():
        raise InputError(folder, "is a file; --out must be a new folder or a run")
    if (folder / RECORD).exists():
        _read_record(folder)
    elif not made and not all(path.name.startswith(LEFTOVERS) for path in folder.iterdir()):
        raise InputError(folder, "is not empty and is not a run; use a new --out")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(folder, "is being trained by another process") from error
    try:
        for partial in folder.glob(".partial-*"):  # Left by a process that was killed.
            partial.unlink()
        yield Run(folder)
    finally:
        lock.release()
        if made and {path.name for path in folder.iterdir()} <= {LOCK}:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file when the disk is full, which the system's error does not."""
    try:
        yield
    except OSError as error:
        cause = f"cannot be written: {error.strerror or error}; the last checkpoint is whole"
        raise InputError(path, cause) from error


def pack(step: int, arrays: Sequence[np.ndarray]) -> bytes:
    """A checkpoint: the steps taken, and the value of every variable after them."""
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, format=FORMAT, step=step)
    return buffer.getvalue()


def unpack(checkpoint: bytes, folder: Path) -> tuple[int, list[np.ndarray]]:
    try:
        with np.load(io.BytesIO(checkpoint)) as stored:
            return int(stored["step"]), [stored[f"arr_{i}"] for i in range(len(stored) - 2)]
    except Exception as error:  # Damage surfaces as any of a dozen zip and header errors.
        raise InputError(folder / CHECKPOINT, f"is damaged ({error!r})") from error


def detail_hashes(details: Details) -> dict[str, str]:
    texts = {key: json.dumps(value) for key, value in details.items()}
    return {key: hashlib.sha256(text.encode()).hexdigest()[:16] for key, text in texts.items()}


def _read_record(folder: Path) -> Record:
    try:
        fields: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        if fields.pop("format") > FORMAT:
            raise InputError(folder, "was written by a newer Shape Zoo; upgrade to resume it")
        return Record(**fields)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(folder / RECORD, f"is not the record of a run ({error!r})") from error


def _short(name: str) -> str:
    """A binding as a config would spell it: without its module, and a macro as %NAME."""
    scope, _, selector = name.rpartition("/")
    if selector == "gin.macro.value":
        return f"%{scope}"
    return f"{scope}/{'.'.join(selector.split('.')[-2:])}".lstrip("/")
