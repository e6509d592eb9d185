"""How the tools end: with their output, or with one message and no traceback."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable

from pypto.driver.arguments import inspect, is_array
from pypto.driver.files import write_whole
from pypto.errors import PyptoError
from pypto.limits import exhaustion


def write_output(path: str | None, text: str) -> None:
    if path is None or path == "-":
        sys.stdout.write(text)
        sys.stdout.flush()
    else:
        write_whole(path, text.encode())


def described(value: object) -> str:
    """An array by its dtype and shape, and anything else as it is."""
    if not is_array(value):
        return repr(value)
    array = inspect(value, "an argument").array
    return f"{array.dtype.name}[{'x'.join(map(str, array.shape))}]"


def exit_status(tool: Callable[[], int | None]) -> int:
    try:
        status = tool() or 0
        sys.stdout.flush()
        return status
    except PyptoError as error:
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has what it wanted.
        _discard_output()
        return 0
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        print(f"cannot write the output: {error.strerror}", file=sys.stderr)
        _discard_output()
        return 1
    except (MemoryError, RecursionError) as error:
        print(exhaustion(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _discard_output() -> None:
    """Or Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
