"""Where results go, without harm to the files that are already there."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from edgecore.files import replacing


def is_among(output: str | None, *inputs: str | None) -> bool:
    """Tell whether `output` is the same regular file as one of `inputs`."""
    if output is None or not os.path.isfile(output):
        return False
    return any(path and os.path.exists(path) and os.path.samefile(output, path) for path in inputs)


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work is done, an output that would replace an input or has no folder."""
    if is_among(output, *inputs):
        raise ValueError(f"{output} is also an input, which would be lost; choose another name")
    if output and not os.path.isdir(os.path.dirname(output) or "."):
        raise ValueError(f"{output}: its folder does not exist")


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Yield standard output for "-", or else a file that appears only once it is complete."""
    if path == "-":
        yield sys.stdout.buffer
    else:
        with replacing(path) as file:
            yield file


def locked(path: str) -> AbstractContextManager[object]:
    """Wait until no other command is changing the model at `path`, and keep them out."""
    from filelock import FileLock

    os.stat(path)  # a mistyped name gets no lock file
    # The model itself cannot be the lock, since saving replaces it.
    return FileLock(os.path.realpath(path) + ".lock")
