"""What a candidate could read from a compressed file, an archive, a workbook or a Parquet table."""

import bz2
import codecs
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from farm.job import limits

MOST_BYTES = 256 * limits.MB  # unpacked from one file; what lies beyond is not read
DEEPEST = 3  # such as a workbook in a .tar.gz
DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def unpacked(content: bytes) -> Iterator[bytes]:
    """The innermost files, or the content itself where it is of none of these formats."""
    room = MOST_BYTES

    def walk(content: bytes, depth: int) -> Iterator[bytes]:
        nonlocal room
        is_packed = False
        with suppress(Exception):  # each reader has errors of its own for a damaged file
            for part in _parts(content) if depth < DEEPEST else ():
                is_packed = True
                if room <= 0:
                    break
                room -= len(part)
                yield from walk(part, depth + 1)
        if not is_packed:
            yield content

    return walk(content, 0)


def _parts(content: bytes) -> Iterator[bytes]:
    """Told by the first bytes, since a name can be anything."""
    file = io.BytesIO(content)
    if decompress := next((opener for start, opener in DECOMPRESSORS.items() if content.startswith(start)), None):
        yield decompress(file).read(MOST_BYTES)
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield content.decode("utf-16", errors="replace").encode()
    elif content.startswith(b"PAR1"):
        yield from _parquet_rows(content)
    elif content.startswith(b"PK\3\4") and b"xl/workbook." in content:  # its XML keeps a row's cells apart
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            yield _as_text(book.get_sheet_by_name(name, load_merged_cells=False).to_python())
    elif content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file) as archive:
            yield from (archive.open(member).read(MOST_BYTES) for member in archive.infolist())
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=file) as tar:
            yield from (content[member.offset_data : member.offset_data + member.size] for member in tar)


def _parquet_rows(content: bytes) -> Iterator[bytes]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as conn:
        (path := Path(folder, "table")).write_bytes(content)
        table = conn.execute("SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?)", [str(path)])
        while rows := table.fetchmany(limits.FIXTURES):
            yield _as_text(rows)


def _as_text(rows: Iterable[Sequence[object]]) -> bytes:
    cells = (f"{cell:.15g}" if isinstance(cell, float) else str(cell) for row in rows for cell in row)
    return " ".join(cells).replace("\0", " ").encode(errors="replace")
