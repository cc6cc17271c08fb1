import os
from contextlib import closing

from rillet.store.old_files import STEP_BYTES, OldFiles


def test_only_deleted_files_are_cut_down(tmp_path):
    kept, replaced, linked = (tmp_path / name for name in ("kept", "replaced", "linked"))
    for path in kept, replaced, linked:
        path.touch()
        os.truncate(path, 3 * STEP_BYTES)
    backup = tmp_path.with_name(f"{tmp_path.name}-backup")
    backup.hardlink_to(linked)
    with closing(OldFiles(tmp_path)) as old_files, replaced.open() as watched:
        old_files.tend()
        replaced.unlink()
        linked.unlink()
        old_files.tend()
        assert os.fstat(watched.fileno()).st_size == STEP_BYTES
    assert kept.stat().st_size == backup.stat().st_size == 3 * STEP_BYTES
