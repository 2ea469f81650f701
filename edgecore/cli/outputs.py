"""Where results go, without harm to the files that are already there."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TextIO

from edgecore.cli.inputs import Model
from edgecore.formats.files import replacing
from edgecore.messages import warn

# The usual suffixes of each kind of output. No output may take one that belongs to something else.
_SUFFIXES = {
    "model": (".npz",),
    "CSV file": (".csv",),
    "C header": (".h", ".hpp", ".c"),
    "plot": (".png", ".svg", ".pdf"),
    "table": (".tsv", ".gz", ".parquet", ".pq", ".xlsx", ".jsonl"),
    "weights": (".npy", ".safetensors", ".onnx"),
}

Save = Callable[[Model, str], None]  # saves a model, and prints a report


def _is_among(output: str, *inputs: str | None) -> bool:
    """Tell whether `output` is the same regular file as one of `inputs`."""
    if not os.path.isfile(output):
        return False
    if "-" in inputs:
        with suppress(AttributeError, OSError):  # standard input may be closed, or no file
            if os.path.samestat(os.stat(output), os.fstat(sys.stdin.fileno())):
                return True
    return any(path and os.path.exists(path) and os.path.samefile(output, path) for path in inputs)


def check_output(output: str | None, kind: str, *inputs: str | None) -> None:
    """Refuse, before any work, an output that is an input, misnamed for `kind` or in no folder."""
    if output is None:
        return
    if _is_among(output, *inputs):
        raise ValueError(f"{output} is also an input, which would be lost; choose another name")
    # A slip of the shell's completion must not put one kind of file in the place of another.
    foreign = tuple(s for other, own in _SUFFIXES.items() if other != kind for s in own)
    if output.lower().endswith(foreign) or (output, kind) == ("-", "model"):
        raise ValueError(
            f"{output} is no name for a {kind}; use one that ends in {_SUFFIXES[kind][0]}"
        )
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise ValueError(f"{output}: its folder does not exist")


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Yield standard output for "-", or else a file that appears only once it is complete."""
    if path == "-":
        yield sys.stdout.buffer
    else:
        with replacing(path) as file:
            yield file
            _hold_signals()


@contextmanager
def model_writer(path: str, is_last: bool = True) -> Iterator[Save]:
    """Keep other commands from the model at `path`, and yield what saves one and prints a report.

    Once the file has changed nothing fails the command, so that nobody adds the same rows again.
    Unless this `is_last`, the caller must see to signals.
    """

    def save(model: Model, report: str) -> None:
        if _identity(path) != before:
            raise ValueError(f"{path} was changed meanwhile by a program that takes no lock")
        if is_last:
            _hold_signals()
        try:
            model.save(path)
            print(report, flush=True)
        except (OSError, UnicodeError) as error:
            if _identity(path) == before:
                raise
            warn(f"{path} is saved, but then: {error}")
            drop_unwritten(sys.stdout)

    with ExitStack() as stack:
        if os.path.isfile(path):  # else no command can have read it
            # The model itself cannot be the lock, since saving replaces it.
            _lock(os.path.realpath(path) + ".lock", stack)
        before = _identity(path)
        yield save


def _lock(path: str, stack: ExitStack) -> None:
    """Wait for the lock at `path`, which holds nothing and so is open to every user."""
    if sys.platform == "win32":
        from filelock import FileLock

        stack.enter_context(FileLock(path))
        return
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(OSError):  # a memory card's file system has no modes
            os.fchmod(descriptor, 0o666)
    except FileExistsError:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except PermissionError:  # another user's lock can be taken without the right to write
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def _identity(path: str) -> tuple[int, int, int] | None:
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns, status.st_size


def _hold_signals() -> None:
    """Let a command that is about to replace a file finish, so that its status says so."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def drop_unwritten(stream: TextIO) -> None:
    """Give up on what could not be written, which Python would try again as it exits."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
