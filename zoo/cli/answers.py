"""Answering for many files: finding them, working ahead, and writing what was found."""

import hashlib
import os
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from zoo.cli.arguments import DEFAULT_OUT
from zoo.cli.console import Console
from zoo.errors import InputError, ZooError
from zoo.outputs import Outputs
from zoo.report.blocks import Block
from zoo.tasks.predictor import Result

# Small files overlap, so that one is read while another computes. A large one has memory to itself.
AHEAD_BYTES = 32 * 2**20
WORKERS = max(2, min(4, (os.cpu_count() or 1) // 2))


class Report:
    """A command's folder of results and its page. With --json and no --out, there is neither.

    Attributes:
        outputs: None when nothing is written.
    """

    def __init__(self, arguments: Namespace, console: Console, inputs: Iterable[Path] = ()) -> None:
        self.console, self._command = console, arguments.command
        root = arguments.out or (None if console.json else DEFAULT_OUT)
        self.outputs = None if root is None else Outputs(root, inputs)
        if self.outputs:
            from zoo.report.page import Page

            self._page = Page(f"zoo {self._command}")

    def add(self, block: Block) -> None:
        if self.outputs:
            self._page.add(block)

    def write(self, *question: object) -> None:
        """Writes the page. It replaces only a page that answered the same question."""
        if self.outputs:
            owner = _owner(self._command, *question)
            (path,) = self.outputs.write(Path(self._command), owner, {".html": self._page.write})
            if not self.console.json:
                self.console.text(f"Page: {path}")


def gather(paths: Sequence[Path], console: Console) -> dict[Path, Path]:
    """The files to answer for, each with the stem of its results. Folders keep their tree."""
    from zoo.datasets.folders import shape_files

    inputs: dict[Path, Path] = {}
    for path in paths:
        try:
            if path.is_dir():
                if not (files := shape_files(path)):
                    raise InputError(path, "holds no shape files")
                inputs |= {file: file.relative_to(path).with_suffix("") for file in files}
            elif path.exists():
                inputs.setdefault(path, Path(path.stem))
            else:
                raise InputError(path, "does not exist")
        except (ZooError, OSError) as error:
            console.fail(error, path)
    return inputs


def answer_each(
    inputs: dict[Path, Path],
    answer: Callable[[Path], Result],
    report: Report,
    question: Sequence[object],
) -> None:
    """Prints and writes each file's result, in order. A bad file costs one line.

    Args:
        inputs: From `gather`.
        question: What, beside the file itself, tells this answer from another.
    """
    owners = []
    for file, outcome in _ahead(answer, inputs):
        try:
            result = outcome.result()
            owners.append(_owner(*question, file) if report.outputs else "")
            _show(result, report, inputs[file], owners[-1])
        except Exception as error:
            general = isinstance(error, ZooError) and not isinstance(error, InputError)
            if general or isinstance(error, BrokenPipeError):
                raise  # Not this file's fault, such as a server that is down: the rest would fail.
            report.console.fail(error, file)
    if owners:
        report.write(*owners)


def _show(result: Result, report: Report, stem: Path, owner: str) -> None:
    console, where = report.console, ""
    if console.json:
        console.value(result.json())
    if report.outputs:
        from zoo.report.picture import write_picture

        block = result.block()
        report.add(block)
        writers = {**result.writers(), ".png": lambda path: write_picture(path, block)}
        where = f" -> {report.outputs.write(stem, owner, writers)[-1].with_suffix('.*')}"
    if not console.json:
        flag = " (unfamiliar)" if result.unfamiliar else ""
        console.text(f"{result.shape.source}: {result.summary()}{flag}{where}")


def _ahead(
    answer: Callable[[Path], Result], files: Iterable[Path]
) -> Iterator[tuple[Path, Future[Result]]]:
    """Yields each file with its future, having started on the next few."""
    pending: deque[tuple[Path, Future[Result], int]] = deque()
    pool = ThreadPoolExecutor(WORKERS)
    try:
        for file in files:
            size = file.stat().st_size if file.exists() else 0
            while pending and (
                len(pending) > WORKERS or size + sum(item[2] for item in pending) > AHEAD_BYTES
            ):
                yield pending.popleft()[:2]
            pending.append((file, pool.submit(answer, file), size))
        while pending:
            yield pending.popleft()[:2]
    finally:
        pool.shutdown(cancel_futures=True)


def _owner(*question: object) -> str:
    """A hash of a question. A file in it counts by its place and by its content."""
    from zoo.datasets.cache import file_digest

    parts = [
        (part.resolve(), file_digest(part)) if isinstance(part, Path) and part.is_file() else part
        for part in question
    ]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
