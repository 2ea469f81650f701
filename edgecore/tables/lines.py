"""A text file as numbered lines. Only this part of the text readers sees bytes."""

import codecs
import gzip
import io
import re
import select
import sys
import zlib
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import BinaryIO

import numpy as np

from edgecore.messages import quoted, warn
from edgecore.tables.reading import Reading
from edgecore.tables.resuming import FIRST_BYTES, FIRST_ROWS, Position

LONGEST_LINE = 16 << 20
KEPT_BYTES = 4096  # of what has been read, to know the file by
GATHERING = 0.02  # seconds for which a line from a pipe waits for others to share its block
LISTENING = 0.2  # seconds between two calls of `Reading.listen` while a pipe is silent
_PIECE = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


class Lines:
    """Whole lines above the footer: `peek` shows the next ones, and `advance` passes them."""

    def __init__(self, name: str, file: BinaryIO, reading: Reading, is_packed: bool) -> None:
        self.name, self.reading, encoding = name, reading, reading.log.encoding
        try:
            is_plain = b"\r\n".decode(encoding, "replace") == "\r\n"
        except (LookupError, UnicodeError):
            raise ValueError(f"{quoted(encoding)} is not a text encoding") from None
        # Where a line's end is not a byte of its own, as in UTF-16, the text is recoded first.
        self._decoder = None if is_plain else codecs.getincrementaldecoder(encoding)()
        self._encoding = encoding.removesuffix("-sig") if is_plain else "utf-8"
        self.file = file
        self._stream = gzip.GzipFile(fileobj=file) if is_packed else file
        self._base = file.tell() if is_plain and not is_packed and file.seekable() else None
        self.is_live = bool(reading.listen) and _can_wait_for(file) and not is_packed
        self._buffer, self._head = bytearray(), bytearray()
        self._offset = self._at = self._stop = 0  # of the buffer in the file; of the text peeked at
        self._origin = 0, 1  # the offset and the number of the first line below the header
        self._at_end = self._is_cut = False
        self.has_comments = True  # else a line that starts with # is a row
        self.ended = False  # whether no line follows those peeked at
        self.count = 0  # how many they are
        self.number = 1  # of the first of them

    def peek(self, size: int, further: bool = False) -> str:
        """Return lines of at least `size` bytes, or as many as have come, each with a newline.

        With `further`, wait for more than there was last time.
        """
        shown = self._stop - self._at if further else 0
        size, due = max(size, 2 * shown, 1), None
        while True:
            if self._at and self._buffer[self._at - 1 : self._at + 1] == b"\r\n":
                self._at += 1  # the two halves of a line's end came apart
            ready = self._limit() - self._at
            if ready >= size or self._at_end:
                break
            if self.is_live and ready > shown:
                due = due or monotonic() + GATHERING
            if not self._fill(max(size - ready, min(size, _PIECE)), due):
                break
        limit = self._at + ready
        end = _LINE_END.search(self._buffer, self._at + size - 1, limit) if ready > size else None
        self._stop = end.end() if end else limit
        self.ended = self._at_end and self._stop == limit
        return self._decoded()

    def advance(self, count: int) -> None:
        """Pass the first `count` of the lines peeked at."""
        if count == self.count:
            self._at = self._stop
        elif count:
            self._at += sum(map(len, self._buffer[self._at : self._stop].splitlines(True)[:count]))
        self.number, self.count = self.number + count, self.count - count

    def pass_header(self, count: int) -> None:
        """Pass `count` lines. Positions are measured from there, so a title may change."""
        self.advance(count)
        self.peek(1)
        self._origin = self._offset + self._at, self.number
        self._head = self._buffer[self._at : self._at + FIRST_BYTES]
        if sys.platform == "linux" and self.is_live:
            import fcntl

            with suppress(OSError):  # a wider pipe takes fewer reads; a terminal has no width
                fcntl.fcntl(self.file.fileno(), fcntl.F_SETPIPE_SZ, _PIECE)

    @property
    def has_rest(self) -> bool:
        """Whether the file ends in something unfinished, which was left unread."""
        return self.reading.footer <= 0 and bool(self._buffer[self._at :].strip())

    def first_rows(self, are_read: bool) -> list[bytes]:
        """Return the first lines that may be rows, of those that `are_read` or that have come."""
        if not (are_read or self.is_live):
            self.wait()
        head = bytes(self._head[: self._offset + self._at - self._origin[0] if are_read else None])
        lines = head.splitlines()
        is_whole = not are_read and self._at_end and not self.reading.is_growing
        if not (head.endswith((b"\n", b"\r")) or len(head) == FIRST_BYTES or is_whole):
            del lines[-1:]
        rows = (line for line in lines if line.strip())
        rows = (row for row in rows if not (self.has_comments and row.lstrip().startswith(b"#")))
        return [*islice(rows, FIRST_ROWS)]

    def wait(self) -> bool:
        """Wait for more of the first rows; tell whether any more may come."""
        return not self._at_end and len(self._head) < FIRST_BYTES and self._fill(FIRST_BYTES)

    def before(self, size: int) -> bytes | None:
        """Return what ends `size` bytes below the header, or None if the file is shorter.

        Past the first rows, the lines in between are given up, and only `jump` can go on.
        """
        stop = self._origin[0] + size
        start = max(stop - KEPT_BYTES, self._origin[0])
        is_here = self._offset <= start and (
            self._at_end or stop <= self._offset + len(self._buffer)
        )
        if self._base is not None and not is_here:
            self.file.seek(self._base + start)
            self._buffer, self._offset, self._at_end = bytearray(), start, False
            self._at = 0
        while self._offset + len(self._buffer) < stop:
            if self._at_end:
                return None
            if len(self._buffer) > _PIECE:
                self._at = len(self._buffer)
            self._fill(_PIECE if self._base is None else KEPT_BYTES)
        is_past = start < self._offset
        return b"" if is_past else bytes(self._buffer[start - self._offset : stop - self._offset])

    def jump(self, size: int, lines: int, is_unfinished: bool) -> None:
        """Go on from a position that `before` has just been asked about."""
        self._at, self.number = self._origin[0] + size - self._offset, self._origin[1] + lines
        if is_unfinished and (text := self.peek(1)):
            self.number -= 1
            if text.partition("\n")[0].strip():
                warn(
                    f"{self.name} line {self.number} was unfinished when the model took it for a "
                    "row; if that has cut a reading short, fit the model again"
                )
            self.advance(1)

    def position(self, last_used: int) -> Position:
        """Return how far the file is read. An unfinished line counts only if it was used."""
        at, lines = self._at, self.number - self._origin[1]
        is_unfinished = lines > 0 and self._buffer[at - 1] not in b"\r\n"
        if is_unfinished and last_used < self.number - 1 and self._line_start(at):
            at, lines, is_unfinished = self._line_start(at), lines - 1, False
        size = self._offset + at - self._origin[0]
        end = bytes(self._buffer[at - min(size, KEPT_BYTES) : at])
        return Position(end, size, lines, is_unfinished)

    def _line_start(self, index: int) -> int:
        newline = self._buffer.rfind(b"\n", 0, index)
        return max(newline, self._buffer.rfind(b"\r", newline + 1, index)) + 1

    def _limit(self) -> int:
        """Return where the lines end that are known to be whole and above the footer."""
        limit, footer = max(self._line_start(len(self._buffer)), self._at), self.reading.footer
        if len(self._buffer) - limit > LONGEST_LINE:
            raise self._error(limit, f"the line is longer than {LONGEST_LINE:,} bytes")
        if self._at_end and (footer > 0 or not (self.reading.is_growing or self._is_cut)):
            limit = len(self._buffer)
        if footer > 0:
            limit -= sum(map(len, self._buffer[self._at : limit].splitlines(True)[-footer:]))
        return limit

    def _fill(self, size: int, due: float | None = None) -> bool:
        """Read on, unless nothing comes until `due`; tell whether anything has changed."""
        spent = max(self._at - 2 * KEPT_BYTES, 0)
        del self._buffer[:spent]
        self._offset, self._at = self._offset + spent, self._at - spent
        if self.is_live and not self._has_come(due):
            return self._at_end
        try:
            data = self._stream.read1(_PIECE) if self.is_live else self._stream.read(size)  # type: ignore[union-attr]
            self._at_end |= not data if self.is_live else len(data) < size
            if self._decoder:
                is_final = self._at_end and not (self.reading.is_growing or self._is_cut)
                data = self._decoder.decode(data, is_final).encode()
        except UnicodeError:
            raise self._not_text(len(self._buffer)) from None
        except (EOFError, zlib.error, OSError) as error:
            raise ValueError(f"{self.name} cannot be read: {error}") from None
        self._head += data[: FIRST_BYTES - len(self._head)]
        self._buffer += data
        return True

    def _has_come(self, due: float | None) -> bool:
        """Wait for the pipe. If the listener has had enough, what is in it now is the last."""
        while True:
            if self.reading.listen and self.reading.listen():
                self._at_end = self._is_cut = True
            patience = 0 if self._at_end else LISTENING if due is None else due - monotonic()
            if patience >= 0 and select.select([self.file], [], [], patience)[0]:
                return True
            if self._at_end or due is not None:
                return False

    def _decoded(self) -> str:
        try:
            with memoryview(self._buffer)[self._at : self._stop] as part:
                text = str(part, self._encoding)
                # Several times faster than the string's own `count`.
                self.count = int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord("\n")))
        except UnicodeError as error:
            raise self._not_text(self._at + getattr(error, "start", 0)) from None
        if "\r" in text or self._encoding != "utf-8":
            text = io.IncrementalNewlineDecoder(None, True).decode(text, True)
            self.count = text.count("\n")
        if text and not text.endswith("\n"):
            text, self.count = text + "\n", self.count + 1
        return text.replace("\ufeff", "")  # files joined end to end each bring a byte-order mark

    def _error(self, index: int, message: str) -> ValueError:
        """Return an error that names the file, and the line at `index` of the buffer."""
        line = self.number + len(_LINE_END.findall(self._buffer, self._at, index))
        return ValueError(f"{self.name} line {line}: {message}")

    def _not_text(self, index: int) -> ValueError:
        advice = "name its encoding, such as --encoding cp1252 or --encoding utf-16"
        encoding = self.reading.log.encoding.removesuffix("-sig")
        return self._error(index, f"the file is not {encoding} text; {advice}")


def _can_wait_for(file: BinaryIO) -> bool:
    """Tell whether `file` is a pipe or a terminal, whose lines can be taken as they come."""
    return sys.platform != "win32" and (file.isatty() or not file.seekable())
