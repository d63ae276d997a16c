"""Write files whole or not at all."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path


def write_whole(contents: Mapping[Path, str | bytes]) -> None:
    """No file is replaced until all are written, so a full disk or a kill leaves the old ones."""
    targets = [path.resolve() for path in contents]  # A link stays one.
    drafts = [path.with_name(f".{uuid.uuid4().hex}.draft") for path in targets]
    try:
        for draft, content in zip(drafts, contents.values(), strict=True):
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
        for draft, path in zip(drafts, targets, strict=True):
            os.replace(draft, path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
