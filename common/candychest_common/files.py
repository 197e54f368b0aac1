"""Validation of input and output paths, text decoding, and atomic, durable writes."""

import logging
import math
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from candychest_common.errors import InputError

OWNER_ONLY_MODE = 0o600
# Matches the temporary files of `write_atomically`, which a killed process leaves behind.
TEMPORARY_NAME_PATTERN = re.compile(r"\.(?P<stem>.+)\.[0-9a-f]{8}\.draft(?P<suffix>\.\w+)?")


def validate_input_file(path: str | Path, *, max_bytes: int | None = None) -> Path:
    """Return `path`. Raise InputError unless it is a readable file of at most `max_bytes`."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory; expected a file.")
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if not os.access(path, os.R_OK):
        raise InputError(f"No permission to read {path}.")
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB for this file type.")
    return path


def is_within_directory(path: Path, directory: Path) -> bool:
    """Return whether the untrusted `path` is inside `directory`, also after resolving symbolic links."""
    # The lexical test comes first: resolving a UNC path (//host/share) makes Windows authenticate there.
    return "\0" not in str(path) and all(
        Path(resolve(path)).is_relative_to(resolve(directory))
        for resolve in (os.path.abspath, os.path.realpath)
    )


@contextmanager
def open_decompressed(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedIOBase]]:
    """Yield the content of `path`, decompressed if it is gzipped, and the file itself."""
    import gzip
    import zlib

    with path.open("rb") as raw:
        try:
            yield (gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw), raw
        except EOFError, zlib.error, gzip.BadGzipFile:
            raise InputError(f"{path} is a truncated or damaged gzip file.") from None


def read_text(path: str | Path, *, max_bytes: int) -> str:
    """Decode a UTF-8, UTF-16 or Windows-1252 file, which may be gzipped. Line endings become LF."""
    from charset_normalizer import from_bytes

    path = validate_input_file(path, max_bytes=max_bytes)
    with open_decompressed(path) as (content, raw):
        data = content.read(-1 if content is raw else max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{path} decompresses to more than the limit of {max_bytes / 1e6:g} MB.")
    # The statistical scoring misreads short files, such as UTF-8 with a single "€". With a one-byte sample,
    # no threshold and no in-band declarations, the byte-order mark decides, then validity as UTF-8.
    decoded = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
        enable_fallback=False,
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    text = str(decoded)
    # Mac Roman and Windows-1250 are valid as Windows-1252, so only the user can tell whether it is right.
    if decoded.encoding == "cp1252" and (match := re.search(r"[^\x00-\x7f]", text)):
        logging.getLogger(__name__).warning(
            "%s is read as Windows-1252, which gives %r. If that is misspelt, save the file as UTF-8.",
            path,
            text[max(0, match.start() - 12) : match.end() + 12],
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def create_directory(path: str | Path) -> Path:
    """Create the directory `path` and its parents if absent, and return it."""
    path = Path(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create directory {path}: {error.strerror}.") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"Directory {path} is read-only; choose another output directory.")
    return path


def prepare_output_file(path: str | Path, *, overwrite: bool) -> Path:
    """Check that `path` may be written, create its parent directory, and return it.

    Call this before a long computation, so that it fails early.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory; expected the name of an output file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name or pass `overwrite=True`.")
    if path.is_file() and os.access(path, os.W_OK):
        path.open("r+b").close()  # fails on Windows while Excel has the file open, as the rename would
    create_directory(path.parent)
    return path


@contextmanager
def write_atomically(path: Path, *, create_parent: bool = True) -> Iterator[Path]:
    """Yield an empty temporary file. On success, sync it to disk and rename it to `path`."""
    if create_parent:
        create_directory(path.parent)
    temporary_path = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.draft{path.suffix}")
    temporary_path.touch(mode=OWNER_ONLY_MODE, exist_ok=False)
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            sync_file(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_file(descriptor: int) -> None:
    """Block until the data written to `descriptor` would survive a power failure."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # there, fsync does not flush the drive's cache
        import fcntl

        with suppress(OSError):  # network drives support only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_directory(directory: Path) -> None:
    """Make new entries of `directory` durable, except on Windows and some network drives, which cannot."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)


def copy_permissions(source: Path, path: Path, *, group_writable: bool = False) -> None:
    """Give `path` the group and mode of `source`. If the system refuses, `path` stays owner-only."""
    with suppress(OSError):  # the file system has no permissions, or the user is not in that group
        source_stat = source.stat()
        if sys.platform != "win32" and source_stat.st_gid != path.stat().st_gid:
            os.chown(path, -1, source_stat.st_gid)
        group_write_bit = stat.S_IWGRP if group_writable and source_stat.st_mode & stat.S_IRGRP else 0
        path.chmod(source_stat.st_mode & 0o666 | OWNER_ONLY_MODE | group_write_bit)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as a UTF-8 file that only its owner can read."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
