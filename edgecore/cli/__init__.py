"""The `edgecore` command: run one subcommand and turn its outcome into an exit status."""

import atexit
import gc
import io
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from edgecore import DivergenceWarning
from edgecore.cli.arguments import build_parser
from edgecore.cli.inputs import spare_memory
from edgecore.cli.outputs import drop_unwritten
from edgecore.messages import EXTRAS, lacking, printable

FAILED = 2
# What a shell reports for a process that a signal ended: 128 plus the signal's number.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (by default the process's own) and return its exit status."""
    # Unwinding, where the default is to die on the spot, removes a half-written output file.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    spare_memory()
    if argv is None:  # searching the libraries' objects for garbage is a tenth of a short command
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    sys.stderr = sys.stderr or io.StringIO()  # closed: `print` would fall back on standard output
    try:
        if sys.stdout is None:
            raise ValueError("standard output is closed; send it to /dev/null instead")
        # Warnings wait, because a run that ends in an error reports only the error.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("always", DivergenceWarning)
            words = sys.argv[1:] if argv is None else argv
            args = build_parser(words).parse_args(words)
            pkgutil.resolve_name(f"{__name__}.{args.run}")(args)  # imports only what it needs
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _report(_describe(error))
        return FAILED
    finally:
        if sys.stdout is not None:
            drop_unwritten(sys.stdout)
        if argv is not None:  # a process of its own goes on ignoring them once it has saved
            for number, handler in handlers.items():
                signal.signal(number, handler)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _report(f"warning: {message}")
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    package = (error.name or "").partition(".")[0] if type(error) is ModuleNotFoundError else ""
    if package in EXTRAS:
        return str(lacking(package))
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def _report(message: str) -> None:
    with suppress(OSError):  # the status must get through, even if the message cannot
        print("edgecore:", printable(" ".join(message.splitlines())), file=sys.stderr)
    drop_unwritten(sys.stderr)
