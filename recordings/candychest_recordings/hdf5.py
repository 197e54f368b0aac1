"""The finished session: one HDF5 file with a checksum on every chunk."""

import io
import os
import shutil
import zlib
from collections.abc import Buffer, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from candychest_common.errors import CandyChestError, InputError
from candychest_common.files import copy_permissions, sync_directory, write_atomically
from candychest_recordings import layout
from candychest_recordings.header import Header, serialise_header
from candychest_recordings.store import (
    BLOCK_BYTES,
    MAX_ARRAYS,
    ArrayInfo,
    Store,
    UnreadableSessionError,
    encode_json_lines,
    is_supported_dtype,
)
from candychest_recordings.summary import compute_summary

CHUNK_BYTES = 1 << 16  # the amount of data that one damaged byte invalidates
MAX_COMPRESSION_RATIO = 1100  # above deflate's maximum, so a file that declares more is invalid
_ALLOWED_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
_HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)


class Hdf5Store(Store):
    def __init__(self, path: Path, *, header_only: bool = False) -> None:
        super().__init__(path)
        self._file = _open_hdf5(path)
        self._datasets: dict[str, h5py.Dataset] = {}
        self._visited_name_count = 0
        try:
            self._index_group(self._file, "", (layout.HEADER, layout.BACKUP_HEADER) if header_only else None)
            declared_bytes = sum(row_count * dtype.itemsize for dtype, row_count in self.arrays.values())
            if declared_bytes > MAX_COMPRESSION_RATIO * path.stat().st_size:
                raise InputError(
                    f"{path} declares {declared_bytes / 1e9:,.1f} GB of data, more than its size allows."
                )
        except InputError:
            self.close()
            raise

    def _index_group(
        self, group: h5py.Group, prefix: str, selected_names: Collection[str] | None = None
    ) -> None:
        """Index the datasets, except links, external storage and filter plug-ins, which open other files."""
        try:
            names = list(group) if prefix.count("/") < 3 else []
        except _HDF5_ERRORS:
            self.damaged.add(prefix)
            return
        self._visited_name_count += len(names)  # hard links can form cycles
        if self._visited_name_count > 2 * MAX_ARRAYS:
            raise self._create_array_limit_error()
        for name in names if selected_names is None else set(names) & set(selected_names):
            key = f"{prefix}{name}"
            try:
                item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
                if isinstance(item, h5py.Group):
                    self._index_group(item, f"{key}/")
                elif isinstance(item, h5py.Dataset) and _is_supported_dataset(item.id):
                    self._datasets[key], self.arrays[key] = item, ArrayInfo(item.dtype, len(item))
                else:
                    self.damaged.add(key)
            except (*_HDF5_ERRORS, OverflowError):
                self.damaged.add(key)

    def _read_into(self, name: str, start: int, rows: np.ndarray) -> bool:
        dataset, stop = self._datasets[name], start + len(rows)
        try:
            rows[:] = dataset[start:stop]
        except OSError:
            (chunk_rows,) = dataset.chunks
            for chunk_start in range(start - start % chunk_rows, stop, chunk_rows):
                low, high = max(start, chunk_start), min(stop, chunk_start + chunk_rows)
                try:
                    rows[low - start : high - start] = dataset[low:high]
                except OSError:
                    continue
            return False
        return True

    def verify_checksums(self) -> None:
        """Verify all arrays. Decompression is slow, so it is skipped if the raw chunks' checksums match."""
        for name, dataset in self._datasets.items():
            if not (dataset.compression and _has_valid_checksums(dataset)):
                for _ in self.read_blocks(name):
                    pass

    def close(self) -> None:
        self._file.close()


class Hdf5TextStore(Store):
    """Holds only the small text arrays `names`. h5py's low-level API reads them several times faster.

    It raises InputError for any irregularity, so that the caller can use `Hdf5Store`, which diagnoses it.
    """

    def __init__(self, path: Path, names: Collection[str]) -> None:
        super().__init__(path)
        try:
            with closing(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY)) as file:
                self._texts = {name: _read_text_array(file, name.encode()) for name in names}
        except (*_HDF5_ERRORS, OverflowError) as error:
            raise UnreadableSessionError(f"{path} cannot be read: {error}") from None
        self.arrays = {name: ArrayInfo(text.dtype, len(text)) for name, text in self._texts.items()}

    def _read_into(self, name: str, start: int, rows: np.ndarray) -> bool:
        rows[:] = self._texts[name][start : start + len(rows)]
        return True

    def close(self) -> None:
        """Do nothing, since the constructor closes the file."""


def _read_text_array(file: h5py.h5f.FileID, name: bytes) -> np.ndarray:
    if file.links.get_info(name).type == h5py.h5l.TYPE_HARD:
        with closing(h5py.h5d.open(file, name)) as dataset:
            is_text = _is_supported_dataset(dataset) and dataset.dtype == layout.BYTE_DTYPE
            if is_text and 0 < (size_bytes := dataset.shape[0]) <= CHUNK_BYTES:
                text = np.zeros(size_bytes, layout.BYTE_DTYPE)
                dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, text)
                return text
    raise ValueError(f"'{name.decode()}' is not a text array of at most {CHUNK_BYTES} bytes")


def _has_valid_checksums(dataset: h5py.Dataset) -> bool:
    """Verify the raw chunks. Fletcher-32 is the last filter, so each ends in the checksum of its data."""
    buffer = bytearray(2 * CHUNK_BYTES)  # a larger chunk raises an error
    with suppress(*_HDF5_ERRORS):
        for start in range(0, len(dataset), dataset.chunks[0]):
            data = bytes(dataset.id.read_direct_chunk((start,), out=buffer)[1])
            words = np.frombuffer(data[:-4] + b"\0" * (len(data) % 2), ">u2").astype(np.uint64)
            sums = np.array([words.sum(), words.cumsum().sum()])
            # An all-zero chunk, which a failing disk often leaves, has a matching checksum.
            if not sums[0] or (sums % 65535 != np.frombuffer(data[-4:], "<u2") % 65535).any():
                return False
        return True
    return False


def _open_hdf5(path: Path) -> h5py.File:
    """Open `path` for reading, also while another reader has locked it. A closed session needs no lock.

    HDF5 refuses to open a file twice in one process with different locking, so its default comes first. A
    Python file object takes no lock, even if HDF5_USE_FILE_LOCKING overrides `locking`.
    """
    for locking in (None, False):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    try:
        raw_file = path.open("rb")
    except PermissionError:
        raise UnreadableSessionError(
            f"{path} is open in another program, or not readable; close it there."
        ) from None
    try:
        return _FileWithSource(raw_file)
    except OSError as error:
        raw_file.close()
        if "already open" in str(error):
            raise UnreadableSessionError(
                f"{path} is open for writing in another program; close it there. If that program has "
                "crashed, run HDF5's `h5clear -s` on a copy."
            ) from None
    if h5py.is_hdf5(path):
        raise UnreadableSessionError(f"{path} is damaged or truncated.")
    raise InputError(f"{path} is not a Candy Chest session.")


class _FileWithSource(h5py.File):
    """An HDF5 file that closes the Python file object that it reads from."""

    def __init__(self, raw_file: BinaryIO) -> None:
        super().__init__(raw_file, "r")
        self._raw_file = raw_file

    def close(self) -> None:
        super().close()
        self._raw_file.close()


def _is_supported_dataset(dataset: h5py.h5d.DatasetID) -> bool:
    properties = dataset.get_create_plist()
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    return (
        # The layout is tested first, since querying the shape of a virtual dataset opens its sources.
        properties.get_layout() == h5py.h5d.CHUNKED
        and not properties.get_external_count()
        and len(filters) == len(_ALLOWED_FILTERS.intersection(filters))
        and dataset.rank == 1
        and is_supported_dtype(dtype := dataset.dtype)
        and properties.get_chunk()[0] * dtype.itemsize <= BLOCK_BYTES
    )


class _DeferredErrorFile(io.FileIO):
    """Defers a write error until the file is closed, since HDF5 crashes the process on a full disk."""

    _write_error: OSError | None = None

    def write(self, data: Buffer) -> int:
        remaining = buffer = memoryview(data).cast("B")
        try:
            while remaining and not self._write_error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self._write_error = error
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._write_error else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._write_error:
            raise self._write_error


def write_hdf5(source: Store, path: Path, *, excluded_arrays: Collection[str] = ()) -> None:
    """Write `source` to `path` with the same permissions. The file appears only after it is verified."""
    with write_atomically(path) as temporary_path:
        checksums = {}
        with (
            _DeferredErrorFile(temporary_path, "r+") as raw_file,
            h5py.File(raw_file, "w", libver=("v110", "v110")) as file,
        ):
            file.attrs.update(format=layout.FORMAT_NAME, format_version=source.header.format_version)
            for name, array_info in source.arrays.items():
                if name not in excluded_arrays and name != layout.SUMMARY:
                    dataset, start, checksums[name] = _create_dataset(file, name, array_info), 0, 0
                    for block in source.read_blocks(name):
                        dataset[start : start + len(block)] = block
                        start += len(block)
                        checksums[name] = zlib.crc32(block.view("u1").data, checksums[name])
            summary = encode_json_lines([compute_summary(source, excluded_arrays=excluded_arrays)])
            _create_dataset(file, layout.SUMMARY, ArrayInfo(summary.dtype, len(summary)))[:] = summary
        _verify_checksums(temporary_path, checksums)
        copy_permissions(source.path, temporary_path)
        source.close()  # Windows cannot replace or delete a file that is open
    sync_directory(path.parent)  # before the source is deleted


def replace_header(path: Path, header: Header) -> None:
    """Atomically replace the header of `path`. The other arrays are copied as bytes, with any damage."""
    rows = encode_json_lines([serialise_header(header)])
    names = (layout.HEADER, layout.BACKUP_HEADER)
    with write_atomically(path) as temporary_path:
        shutil.copyfile(path, temporary_path)
        with _DeferredErrorFile(temporary_path, "r+") as raw_file, h5py.File(raw_file, "r+") as file:
            for name in names:
                if file.get(name, getlink=True):
                    del file[name]
                _create_dataset(file, name, ArrayInfo(rows.dtype, len(rows)))[:] = rows
        _verify_checksums(temporary_path, dict.fromkeys(names, zlib.crc32(rows.data)))
        copy_permissions(path, temporary_path)


def _create_dataset(file: h5py.File, name: str, array_info: ArrayInfo) -> h5py.Dataset:
    compress = name != layout.VIDEO_PACKETS and name != layout.ASSET_DATA
    dataset = file.create_dataset(
        name,
        shape=(array_info.row_count,),
        dtype=array_info.dtype,
        chunks=(max(1, min(array_info.row_count, CHUNK_BYTES // array_info.dtype.itemsize)),),
        fletcher32=True,
        shuffle=compress,
        compression=1 if compress else None,
    )
    for field in array_info.dtype.names or ():
        if unit := layout.get_field_unit(field):
            dataset.attrs[f"unit_of_{field}"] = unit
    return dataset


def _verify_checksums(path: Path, checksums: dict[str, int]) -> None:
    with Hdf5Store(path) as store:
        for name, expected in checksums.items():
            checksum = 0
            for block in store.read_blocks(name) if name in store.arrays else ():
                checksum = zlib.crc32(block.view("u1").data, checksum)
            if checksum != expected:
                raise CandyChestError(
                    f"Array '{name}' failed verification after writing; check the disk. The original is kept."
                )
