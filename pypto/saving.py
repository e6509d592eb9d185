"""The one way in which a file is written: whole, or not at all."""

import os
import uuid
from pathlib import Path


def replace_file(path: Path, data: bytes, mode: int | None = None) -> None:
    """Whatever fails, and whoever else writes there meanwhile, `path` holds either all of `data` or none of it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with open(draft, "wb") as file:
            file.write(data)
            # Or a crash of the machine could keep the new name and lose the contents.
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
