import struct

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TEXT

from balanceflow.table.hashing import row_hashes

GOLDEN, MASK = 0x9E3779B97F4A7C15, 2**64 - 1


def mix(bits):
    bits &= MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def cell_bits(cell):
    if cell is None:
        return GOLDEN
    if isinstance(cell, int):
        return cell & MASK
    if isinstance(cell, float):
        return int.from_bytes(struct.pack("<d", cell + 0.0), "little")
    data = cell.encode()
    words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data) + 1, 8)]
    total = sum(mix(mix(word) + place * GOLDEN) for place, word in enumerate(words, 1))
    return mix(total ^ len(data))


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False),
            st.none() | st.text(max_size=30),
        )
    )
)
def test_hashes_follow_their_definition_in_plain_python(rows):
    """Committed locks rest on these numbers, whatever the libraries' versions."""
    dtypes = ["Int64", "float64", TEXT]
    frame = pd.DataFrame({x: pd.array([r[at] for r in rows], x) for at, x in enumerate(dtypes)})
    expected = [0] * len(rows)
    for at, row in enumerate(rows):
        for cell in row:
            expected[at] = mix((expected[at] + GOLDEN) ^ cell_bits(cell))
    assert row_hashes(frame).tolist() == expected
    assert row_hashes(frame[1:]).tolist() == expected[1:]


@pytest.mark.parametrize(
    ("values", "dtypes"),
    [
        ([1, 2, 1], ["int8", "uint64", "Int32", "int64[pyarrow]", "category"]),
        ([0.5, None, 0.5], ["float32", "float64", "Float64", "double[pyarrow]", "category"]),
        (["a", None, "é" * 9], [TEXT, object, "string[python]", "category"]),
        ([True, False], [bool, "boolean", object]),
        (["1969-03-04 05:06:07", None], ["datetime64[s]", "datetime64[us]", "datetime64[ns]"]),
    ],
)
def test_a_dtypes_spelling_does_not_count(values, dtypes):
    hashes = {tuple(row_hashes(pd.Series(values, dtype=dtype).to_frame())) for dtype in dtypes}
    [found] = hashes
    assert len(set(found)) == len(set(values))
