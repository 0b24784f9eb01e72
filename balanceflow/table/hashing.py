"""Hashes rows by their values alone: the same for any file format, dtype width or partitioning.

Locks rest on these numbers, so no library's own hash takes part, and they must never change.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa

from balanceflow.table.columns import comparable, floats

_MISSING_HASH = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 32_768
"""Values at a time, so that the arithmetic stays in the processor's cache."""


def row_hashes(frame: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(frame), np.uint64)
    for cells in _lines(frame):
        for start in range(0, len(hashes), _BLOCK):
            block, bits = hashes[start : start + _BLOCK], cells[start : start + _BLOCK]
            if bits.dtype.kind == "f":
                is_missing, bits = np.isnan(bits), (bits + 0.0).view(np.uint64)  # no negative zero
                bits[is_missing] = _MISSING_HASH
            block += _MISSING_HASH
            block ^= bits
            _mix(block)
    return hashes


def _lines(frame: pd.DataFrame) -> Iterator[np.ndarray]:
    """Each column's floats, or else its bits. A wide table's numbers are read many at a time."""
    kinds = [x.kind if isinstance(x, np.dtype) else "O" for x in frame.dtypes.tolist()]
    step, start = max(1, 8 * _BLOCK // max(1, len(frame))), 0
    for kind, run in groupby(kinds):
        stop = start + len(list(run))
        for first in range(start, stop, step):
            some = frame.iloc[:, first : min(first + step, stop)]
            if kind == "f":
                yield from some.to_numpy(np.float64).T
            elif kind in "iu":
                yield from some.to_numpy(f"{kind}8").T.view(np.uint64)
            else:
                yield from (_cell_bits(column) for _, column in some.items())
        start = stop


def _cell_bits(column: pd.Series) -> np.ndarray:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _by_code(_cell_bits(pd.Series(dtype.categories)), column.cat.codes.to_numpy())
    if dtype.kind == "f":
        bits = (floats(column) + 0.0).view(np.uint64)  # no negative zero
    elif dtype.kind in "iu":
        bits = column.to_numpy(dtype=f"{dtype.kind}8", na_value=0).view(np.uint64)
    elif isinstance(dtype, pd.DatetimeTZDtype) or dtype.type in (np.datetime64, np.timedelta64):
        per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.dt.unit]
        seconds, rest = np.divmod(column.array.asi8, per_second)
        bits = _mix(seconds.view(np.uint64)) + (rest * (10**9 // per_second)).view(np.uint64)
    elif isinstance(column.array, pd.arrays.ArrowStringArray) and column.iloc[:200].is_unique:
        bits = _text_bits(column)  # ids: finding the distinct ones costs more than it saves
    else:
        codes, values = pd.factorize(comparable(column))
        return _by_code(_text_bits(values), codes)
    missing = pd.isna(column.array)
    return np.where(missing, _MISSING_HASH, bits) if missing.any() else bits


def _by_code(bits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(bits, _MISSING_HASH)[codes]


def _text_bits(values: pd.Index | pd.Series) -> np.ndarray:
    if isinstance(values.array, pd.arrays.ArrowStringArray):
        texts = pa.chunked_array(pa.array(values.array)).cast(pa.large_binary()).combine_chunks()
    else:
        spelt = [str(value).encode("utf-8", "surrogatepass") for value in values.tolist()]
        texts = pa.array(spelt, pa.large_binary())
    bits = np.empty(len(texts), np.uint64)
    if len(texts):
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        for start in range(0, len(texts), _BLOCK):
            edges = bounds[start : start + _BLOCK + 1]
            content = data[int(edges[0]) : int(edges[-1])].to_pybytes()
            bits[start : start + _BLOCK] = _byte_bits(content, edges - edges[0])
    return bits


def _byte_bits(content: bytes, edges: np.ndarray) -> np.ndarray:
    """For each stretch of bytes: its 8-byte words, mixed with their places, and its length."""
    lengths = np.diff(edges)
    words = lengths // 8 + 1
    first = np.cumsum(words) - words
    place = np.arange(words.sum()) - np.repeat(first, words)
    word_at = np.ndarray(len(content) + 1, "<u8", content + bytes(8), strides=(1,))
    bits = word_at[np.repeat(edges[:-1], words) + 8 * place]
    bits[first + words - 1] &= (np.uint64(1) << (8 * (lengths % 8)).astype(np.uint64)) - 1
    bits = _mix(_mix(bits) + (place + 1).astype(np.uint64) * _MISSING_HASH)
    return _mix(np.add.reduceat(bits, first) ^ lengths.astype(np.uint64))


def _mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014), in place."""
    bits ^= bits >> 30
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> 27
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> 31
    return bits
