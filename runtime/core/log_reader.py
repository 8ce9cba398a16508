"""Reads a log in blocks, as far as it is whole. The MCAP library's StreamReader takes 4 times as long."""

import json
import os
import stat
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Metadata
from mcap.writer import MCAP0_MAGIC
from numpy.typing import NDArray

from railloop.hal.errors import InputError
from railloop.hal.samples import Points
from railloop.runtime.core.log import layout as log

_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<16xQII")  # size and checksum of the content, and length of the compression's name
_MESSAGE_HEAD_BYTES = 22
_MAX_RECORD_BYTES = 128 << 20
_BLOCK_BYTES = 2 << 20
_HEADER_TYPES = {
    "format_version": int,
    "loop": str,
    "config": dict,
    "columns": list,
    "rules": list,
    "tick_s": float,
}
_DAMAGE = (ValueError, KeyError, OverflowError, RecursionError, struct.error, McapError, zstandard.ZstdError)

Message = dict[str, Any]


@dataclass
class Block:
    """Some ticks in order. Each event and state comes with the index of the tick that it precedes."""

    ticks: NDArray[np.float64] = field(init=False)
    events: list[tuple[int, Message]] = field(default_factory=list)
    states: list[tuple[int, Message]] = field(default_factory=list)
    scans: list[bytes] = field(default_factory=list)  # for `unpack_scans`; they may be of earlier ticks


class Log:
    """A log file of any format version, whole or cut off."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        self.header: Message = {}
        self.summary: Message | None = None
        self.next_part: str | None = None  # the name of the file in which the run goes on
        self._damaged = False
        self._attachments: dict[str, bytes] = {}
        with self._open() as file:
            try:
                for opcode, content in _records(file, (Opcode.METADATA, Opcode.ATTACHMENT)):
                    self._take(opcode, ReadDataStream(BytesIO(content)))
            except _DAMAGE:
                self._damaged = True
        self._require_header()
        self.columns: list[str] = self.header["columns"]

    @property
    def format_version(self) -> int:
        return int(self.header["format_version"])

    @property
    def cut_off(self) -> bool:
        """Damage among the ticks shows only once they have been read."""
        return self._damaged or not (self.summary or self.next_part)

    def require_ticks(self, found: int) -> None:
        if not found:
            raise InputError(f"{self.path} was cut off before its first tick, so it says nothing of the run.")

    def attachment(self, name: str) -> bytes | None:
        return self._attachments.get(name)

    def index(self, names: Sequence[str]) -> list[int]:
        if missing := [name for name in names if name not in self.columns]:
            raise InputError(f"{self.path} has no column {missing[0]}. Give a log of another run.")
        return [self.columns.index(name) for name in names]

    def table(self, names: Sequence[str] | None = None) -> NDArray[np.float64]:
        """Return a row for each tick. Only the columns asked for take memory."""
        picked = self.index(self.columns if names is None else names)
        return np.concatenate([block.ticks[:, picked] for block in self.blocks()])

    def events(self) -> list[Message]:
        return [event for block in self.blocks() for _, event in block.events]

    def blocks(self) -> Iterator[Block]:
        """Yield at least one block, and hold no more than a few megabytes at a time."""
        block = Block()
        size = 0
        rows: list[bytes] = []
        tick_bytes = log.tick_struct(self.columns).size
        try:
            for topic, data in self._messages():
                if topic == log.TICK_TOPIC:
                    if len(data) != tick_bytes:
                        raise ValueError("a tick that does not fit the columns")
                    rows.append(data[len(log.CDR_LITTLE_ENDIAN) :])
                    if (size := size + tick_bytes) >= _BLOCK_BYTES:
                        yield self._filled(block, rows)
                        block = Block()
                        rows = []
                        size = 0
                elif topic == log.SCANS_TOPIC:
                    block.scans.append(data)
                    size += len(data)
                elif topic in (log.EVENT_TOPIC, log.STATE_TOPIC):
                    kept = block.events if topic == log.EVENT_TOPIC else block.states
                    kept.append((len(rows), json.loads(data)))
        except _DAMAGE:
            self._damaged = True
        yield self._filled(block, rows)

    def _filled(self, block: Block, rows: list[bytes]) -> Block:
        block.ticks = np.frombuffer(b"".join(rows), "<f8").reshape(len(rows), len(self.columns))
        return block

    def _messages(self) -> Iterator[tuple[str, bytes]]:
        topics: dict[int, str] = {}
        decompressor = zstandard.ZstdDecompressor()
        message = int(Opcode.MESSAGE)
        unpack = _RECORD.unpack_from
        with self._open() as file:
            for _, chunk in _records(file, (Opcode.CHUNK,)):
                content = _unpack_chunk(chunk, decompressor)
                end = 0
                while end < len(content):
                    opcode, size = unpack(content, end)
                    start = end + _RECORD.size
                    end = start + size
                    if opcode == message:
                        channel = int.from_bytes(content[start : start + 2], "little")
                        yield topics[channel], content[start + _MESSAGE_HEAD_BYTES : end]
                    elif opcode == Opcode.CHANNEL:
                        found = Channel.read(ReadDataStream(BytesIO(content[start:end])))
                        topics[found.id] = found.topic

    def _open(self) -> BinaryIO:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise InputError(f"{self.path} is not a file. Give a .mcap file that `railloop run` wrote.")
            file = self.path.open("rb")
        except OSError as error:
            raise InputError(
                f"{self.path}: {error.strerror}. Give a log that `railloop run` wrote."
            ) from error
        if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
            file.close()
            raise InputError(f"{self.path} is not a log. Give a .mcap file that `railloop run` wrote.")
        return file

    def _take(self, opcode: int, stream: ReadDataStream) -> None:
        if opcode == Opcode.ATTACHMENT:
            attachment = Attachment.read(stream)
            self._attachments[attachment.name] = attachment.data
            return
        record = Metadata.read(stream)
        if record.name == log.HEADER_RECORD:
            self.header = {key: json.loads(value) for key, value in record.metadata.items()}
        elif record.name == log.SUMMARY_RECORD:
            self.summary = json.loads(record.metadata["json"])
        elif record.name == log.NEXT_PART_RECORD:
            self.next_part = json.loads(record.metadata["json"])

    def _require_header(self) -> None:
        version = self.header.get("format_version")
        if isinstance(version, int) and version > log.FORMAT_VERSION:
            raise InputError(
                f"{self.path} has log format {version}, and this railloop reads up to "
                f"{log.FORMAT_VERSION}. Upgrade railloop."
            )
        if not all(isinstance(self.header.get(key), kind) for key, kind in _HEADER_TYPES.items()):
            raise InputError(
                f"{self.path} has no railloop header: it is another program's file, or was cut off "
                "before anything was logged. Give another log."
            )


def _records(file: BinaryIO, wanted: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    """Yield the wanted records of the data section, up to the first that is not all there."""
    file_bytes = os.fstat(file.fileno()).st_size
    while len(head := file.read(_RECORD.size)) == _RECORD.size:
        opcode, size = _RECORD.unpack(head)
        # A power cut can leave zeros, which are no opcode.
        if opcode in (0, Opcode.DATA_END) or size > min(file_bytes - file.tell(), _MAX_RECORD_BYTES):
            return
        if opcode in wanted:
            yield opcode, file.read(size)
        else:
            file.seek(size, os.SEEK_CUR)


def _unpack_chunk(chunk: bytes, decompressor: zstandard.ZstdDecompressor) -> bytes:
    size, checksum, name_bytes = _CHUNK.unpack_from(chunk)
    content = chunk[_CHUNK.size + name_bytes + 8 :]
    if name_bytes:
        content = decompressor.stream_reader(content).read(min(size, _MAX_RECORD_BYTES))
    if len(content) != size or checksum not in (0, zlib.crc32(content)):
        raise ValueError("a damaged chunk")
    return content


def unpack_scans(message: bytes) -> tuple[float, list[tuple[Points, Points]]]:
    """Return a tick's time, and each scanner's x and z. They are empty where it had sent nothing."""
    arrays = []
    at = log.TIME_S.size
    while at < len(message):
        arrays.append(np.frombuffer(message, "<f4", log.POINTS.unpack_from(message, at)[0], at + 4))
        at += log.POINTS.size + arrays[-1].nbytes
    return log.TIME_S.unpack_from(message)[0], list(zip(arrays[::2], arrays[1::2], strict=True))
