"""Conversion of a journal to HDF5, at the end of a recording or after a crash."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from candychest_common.errors import CandyChestError, InputError
from candychest_common.files import TEMPORARY_NAME_PATTERN
from candychest_recordings.hdf5 import write_hdf5
from candychest_recordings.parts import open_part
from candychest_recordings.paths import HDF5_SUFFIX
from candychest_recordings.refusals import store_refusals
from candychest_recordings.store import Store


def acquire_journal_lock(journal_path: Path) -> BaseFileLock:
    """Acquire the lock for writing or converting the journal. It is released if the process dies."""
    lock = FileLock(journal_path.with_name(f".{journal_path.name}.lock"), timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{journal_path} is being recorded right now.") from None
    except OSError as error:
        raise InputError(
            f"The directory of {journal_path} is not writable, or its file system has no file locks: "
            f"{error.strerror}."
        ) from None
    return lock


@contextmanager
def lock_part(journal_path: Path) -> Iterator[None]:
    """Lock a part for conversion or erasure, and delete temporary files left by a killed attempt."""
    lock = acquire_journal_lock(journal_path)
    try:
        for temporary_path in journal_path.parent.glob(f".*{HDF5_SUFFIX}"):
            match = TEMPORARY_NAME_PATTERN.fullmatch(temporary_path.name)
            if match and match["stem"] == journal_path.stem:
                temporary_path.unlink()
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def finalise_journal(journal_path: Path) -> Path:
    """Write and verify the HDF5 file, and only then delete the journal."""
    hdf5_path = journal_path.with_suffix(HDF5_SUFFIX)
    with lock_part(journal_path), open_part(journal_path) as source:
        try:
            if not _is_finalised(source, hdf5_path):
                write_hdf5(source, hdf5_path)
        except OSError as error:
            is_locked = isinstance(error, PermissionError)
            hint = "close any program that has it open" if is_locked else "free some disk space"
            raise CandyChestError(
                f"{hdf5_path} could not be written ({error.strerror or error}). "
                f"The session is safe in {journal_path}; {hint}, then run `recover()` on it."
            ) from None
        except ValueError as error:
            raise InputError(f"{journal_path} holds an array that HDF5 cannot store ({error}).") from None
        source.close()
        with suppress(PermissionError):  # on Windows, while it is open; `recover` deletes it later
            journal_path.unlink()
        with suppress(CandyChestError, OSError):  # the amendments keep the refusals in any case
            store_refusals(hdf5_path)
    return hdf5_path


def _is_finalised(journal_store: Store, hdf5_path: Path) -> bool:
    """Return whether `hdf5_path` is undamaged and holds every row of `journal_store`.

    A kill can leave both files, and a backup or a sync client can restore a shorter journal.
    """
    if not hdf5_path.exists():
        return False
    with open_part(hdf5_path) as existing:
        if existing.header.session_id != journal_store.header.session_id:
            raise InputError(f"{hdf5_path} and {journal_store.path} are different sessions; rename one.")
        existing.verify_checksums()
        row_counts = {name: array.row_count for name, array in existing.arrays.items()}
        has_extra_rows = any(
            array.row_count < row_counts.get(name, 0) for name, array in journal_store.arrays.items()
        )
        has_all_rows = all(
            array.row_count <= row_counts.get(name, 0) for name, array in journal_store.arrays.items()
        )
        if has_all_rows and not existing.damaged:
            return True
        if has_extra_rows:
            raise InputError(
                f"{hdf5_path} and {journal_store.path} each hold data that the other lacks; keep both."
            )
        return False
