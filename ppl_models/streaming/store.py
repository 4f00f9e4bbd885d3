"""The file of a `DiskCorpus`: records that can be read in any order, each with its checksum.

A header (`MAGIC` and the format's version) is followed by the records, and those by a trailer: where the last
record lies, and a digest of them all. Records are read, not mapped, as mapped pages count as memory in use.
"""

import hashlib
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr

MAGIC = b"ppl-models corpus\n"
FORMAT_VERSION = 2
HEADER, CHECKSUM, TRAILER = struct.Struct(f"<{len(MAGIC)}sI"), struct.Struct("<I"), struct.Struct("<qq16s")

type Place = tuple[int, int]
"""A record's offset and size."""


class RecordWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, hashlib.blake2b(digest_size=16)
        self._offset = file.write(HEADER.pack(MAGIC, FORMAT_VERSION))

    def add(self, payload: bytes) -> Place:
        place, checksum = (self._offset, len(payload)), CHECKSUM.pack(zlib.crc32(payload))
        self._offset += self._file.write(checksum) + self._file.write(payload)
        self._digest.update(checksum)
        return place

    def finish(self, last: bytes) -> None:
        place = self.add(last)
        self._file.write(TRAILER.pack(*place, self._digest.digest()))


class RecordReader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        header = file.read(HEADER.size)
        if not header.startswith(MAGIC):
            raise ValueError(
                f"{path} is not a DiskCorpus. Make one with DiskCorpus.from_file, from_texts or from_parts."
            )
        self._size = file.seek(0, io.SEEK_END)
        if self._size < HEADER.size + TRAILER.size:
            raise self.damaged()
        if (version := HEADER.unpack(header)[1]) > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format {version}, and this ppl-models reads up to {FORMAT_VERSION}. Upgrade it."
            )
        file.seek(-TRAILER.size, io.SEEK_END)
        offset, size, digest = TRAILER.unpack(file.read(TRAILER.size))
        if offset + CHECKSUM.size + size + TRAILER.size != self._size:
            raise self.damaged()
        self.last, self.digest = (offset, size), digest.hex()

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= offset + size <= self._size:
            raise self.damaged()
        self._file.seek(offset)
        record = self._file.read(CHECKSUM.size + size)
        payload = record[CHECKSUM.size :]
        if record[: CHECKSUM.size] != CHECKSUM.pack(zlib.crc32(payload)):
            raise self.damaged()
        return payload

    def damaged(self) -> ValueError:
        return ValueError(f"{self._path} is damaged or cut short. Write it again.")


@contextmanager
def open_records(path: Path) -> Iterator[RecordReader]:
    with path.open("rb") as file:
        yield RecordReader(file, path)


def pack(dataset: xr.Dataset) -> bytes:
    """Variables of one dimension or none, as a record. Their attributes and dimensions' names are lost."""
    buffer = io.BytesIO()
    arrays: dict[str, Any] = {str(name): each.values for name, each in dataset.items()}
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(payload: bytes) -> xr.Dataset:
    with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
        return flat_dataset(**arrays)


def flat_dataset(**arrays: Any) -> xr.Dataset:
    return xr.Dataset({name: ([f"{name}_place"] * np.ndim(each), each) for name, each in arrays.items()})
