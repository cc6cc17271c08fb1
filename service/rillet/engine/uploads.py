"""Resumable uploads: the model itself knows how many rows of a file it has taken."""

from rillet.engine.model import Model, Upload
from rillet.errors import Conflict

MAX_UPLOADS = 1000
"""The least recently advanced is forgotten first."""


def progress(model: Model, upload: str) -> Upload:
    return model.uploads.get(upload, {"rows": 0, "learned": 0, "mark": ""})


def is_repeat(model: Model, upload: str, offset: int, rows: int, mark: str) -> bool:
    """Whether these rows were taken before. Raises unless they were, or come next."""
    taken = progress(model, upload)["rows"]
    if offset != taken and offset + rows > taken:
        raise Conflict(f"this upload has had {taken} rows, so its next offset is not {offset}")
    return bool(offset != taken)


def advance(model: Model, learned: int, upload: str, offset: int, rows: int, mark: str) -> None:
    learned += progress(model, upload)["learned"]
    model.uploads.pop(upload, None)
    model.uploads[upload] = {"rows": offset + rows, "learned": learned, "mark": mark}
    if len(model.uploads) > MAX_UPLOADS:
        del model.uploads[next(iter(model.uploads))]
