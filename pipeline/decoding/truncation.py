"""Find files that were cut short. FFmpeg decodes what is left of them and often reports nothing."""

import struct
from pathlib import Path
from typing import BinaryIO

MATROSKA = b"\x1a\x45\xdf\xa3"
MP4_CONTENT = (b"mdat", b"moof", b"moov")
MP4_OPENINGS = (b"ftyp", b"free", b"wide", *MP4_CONTENT)
UNKNOWN_RIFF_SIZE = 0xFFFFFFFF


def missing_bytes(path: str) -> int:
    """How far an MP4, Matroska or AVI file falls short of the length that it declares."""
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        opening = file.read(8)
        file.seek(0)
        if opening[:4] == MATROSKA:
            declared = _matroska_end(file)
        elif opening[:4] == b"RIFF":
            return max(0, _riff_end(file) - size) or _unwritten_riff_bytes(file)
        else:
            declared = _mp4_end(file, size) if opening[4:] in MP4_OPENINGS else 0
    return max(0, declared - size)


def _mp4_end(file: BinaryIO, size: int) -> int:
    position = end = 0
    while position + 16 <= size:
        file.seek(position)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        if length < 8:  # Zero means "to the end of the file".
            break
        position += length
        if kind in MP4_CONTENT:  # Some cameras append data that is not in boxes.
            end = position
    return end


def _riff_end(file: BinaryIO) -> int:
    end = 0
    while len(header := file.read(8)) == 8 and header[:4] == b"RIFF":
        length = int.from_bytes(header[4:], "little")
        if length == UNKNOWN_RIFF_SIZE:
            break
        end = file.seek(length, 1)
    return end


def _unwritten_riff_bytes(file: BinaryIO) -> int:
    """A download that reserved its space and then stopped has zeros where the index should begin."""
    file.seek(4)
    end = 8 + int.from_bytes(file.read(4), "little")
    position = file.seek(12)
    while position + 8 <= end and len(header := file.read(8)) == 8:
        if not any(header):
            return end - position
        length = int.from_bytes(header[4:], "little")
        position = file.seek(length + length % 2, 1)
    return 0


def _matroska_end(file: BinaryIO) -> int:
    end = 0
    for _ in ("header", "segment"):
        element = file.read(5)
        if len(element) < 5 or not element[4]:
            return 0
        width = 9 - element[4].bit_length()
        all_ones = (1 << 7 * width) - 1
        length = int.from_bytes(element[4:] + file.read(width - 1)) & all_ones
        if length == all_ones:  # A live recording, whose length was never written.
            return 0
        end = file.tell() + length
        file.seek(min(end, 1 << 20))
    return end
