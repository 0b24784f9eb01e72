"""Digests of the rows after each step. A cell is hashed once, and again only after an edit."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from balanceflow.io.files import in_order
from balanceflow.lock.contents import FEATHER, PARQUET, fingerprint, start_of
from balanceflow.recipe.recorded import digest_of
from balanceflow.runner.state import Part, State
from balanceflow.table.hashing import row_hashes
from balanceflow.table.storage import Cells

_BLOCK = 2**20


class Digests:
    """Follows one run, state by state."""

    def __init__(self) -> None:
        self._by_row = np.empty(0, "<u8")
        """Each row's hash, at its number in the ledger."""
        self._revision = 0
        self._current: list[tuple[Cells, str]] = []

    def of_state(self, state: State) -> str:
        parts = list(state.parts.values())
        if state.revision > self._revision:
            self._by_row = np.empty(0, "<u8")
        self._revision = state.revision
        self._hash_new_rows(parts, state.ledger.total)
        self._current = [(x.cells, self._known(x.cells) or self._of_part(x)) for x in parts]
        return digest_of([digest for _, digest in self._current])

    def of_output(self, content: Cells | Path) -> str:
        if isinstance(content, Path):
            return _of_written(content)
        if known := self._known(content):
            return known
        digest = _begun(content.columns)
        for hashes in content.collect(row_hashes):
            digest.update(np.ascontiguousarray(hashes, "<u8").data)
        return digest.hexdigest()

    def _hash_new_rows(self, parts: list[Part], total: int) -> None:
        known = len(self._by_row)
        if total == known:
            return
        self._by_row = np.concatenate([self._by_row, np.zeros(total - known, "<u8")])
        for part in parts:
            fresh = part.rows >= known
            if not fresh.any():
                continue
            new = part if fresh.all() else part.take(np.flatnonzero(fresh))
            start = 0
            for hashes in new.cells.collect(row_hashes):
                self._by_row[new.rows[start : start + len(hashes)]] = hashes
                start += len(hashes)

    def _known(self, cells: Cells) -> str | None:
        return next((digest for seen, digest in self._current if seen is cells), None)

    def _of_part(self, part: Part) -> str:
        digest = _begun(part.cells.columns)
        for start in range(0, len(part.rows), _BLOCK):
            digest.update(self._by_row[part.rows[start : start + _BLOCK]].data)
        return digest.hexdigest()


def _begun(columns: list[str]) -> hashlib._Hash:
    return hashlib.sha256(json.dumps(columns).encode())


def holds_rows(path: Path, digest: str) -> bool:
    """Whether Parquet or Feather files hold the rows that a lock has this digest of."""
    try:
        # The digest is of the cells as the run held them, which a file does not wholly tell.
        return _of_written(path) == digest or any(
            _of_rows(_files(path), held) == digest for held in (_in_arrow, _in_python)
        )
    except (OSError, pa.ArrowException):
        return False


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / name for name in in_order(x.name for x in path.iterdir()) if name[0] != "."]


def _of_written(path: Path) -> str:
    """Of what a step wrote itself. Parquet and Feather bytes vary by writer, so rows count."""
    files = _files(path)
    if path.is_dir() and not (files and path.suffix.startswith((".parquet", ".pq"))):
        return digest_of({file.name: _of_written(file) for file in files})
    if not all(x.is_file() and start_of(x).startswith((PARQUET, FEATHER)) for x in files):
        return fingerprint(path)
    return _of_rows(files)


def _of_rows(files: list[Path], held: Callable[[pa.Array], pd.Series] | None = None) -> str:
    digest = None
    for batch in (batch for file in files for batch in _batches(file)):
        digest = digest or _begun(batch.schema.names)
        frame = batch.to_pandas(types_mapper=_exact_dtype, ignore_metadata=True)
        for column in (batch.schema.pandas_metadata or {}).get("columns", ()):
            if held and column["numpy_type"] == "object" and column["name"] in frame:
                frame[column["name"]] = held(batch[column["name"]])
        digest.update(np.ascontiguousarray(row_hashes(frame), "<u8").data)
    return (digest or _begun([])).hexdigest()


def _in_arrow(column: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def _in_python(column: pa.Array) -> pd.Series:
    return pd.Series(column.to_pylist(), dtype=object)


def _batches(file: Path) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    with file.open("rb") as stream:
        if start_of(file).startswith(PARQUET):
            yield from pq.ParquetFile(stream).iter_batches()
        else:
            reader = pa.ipc.open_file(stream)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def _exact_dtype(arrow: pa.DataType) -> pd.ArrowDtype | None:
    """By default, whole numbers would turn into floats in the batches with a missing value."""
    return pd.ArrowDtype(arrow) if pa.types.is_integer(arrow) else None
