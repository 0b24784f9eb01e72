"""Works out how a text file parts its cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from balanceflow.io.options import ReadOptions
from balanceflow.io.read.header import HEAD_ROWS, Row, names_any

_QUOTES = {None: '"', "double": '"', "backslash": '"', "single": "'", "none": ""}
# Earlier ones win a tie: 1,5;2,5 is two numbers.
_SEPARATORS = "\t;,|"
_SPACES = (rb"[ \t]+", rb"[ \t]{2,}|\t")
_SAMPLE_BYTES = 2_000_000
_HEAD_CELLS = 100_000
_FEWEST_HEAD_ROWS = 5
_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str

    def rows(self, data: bytes, before: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the number of the line that it starts on."""
        csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
        reader = csv.reader(
            io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        done = 0
        for cells in reader:
            yield before + done + 1, cells
            done = reader.line_num

    def head(self, data: bytes, start: int = 1) -> list[Row]:
        """The first rows that are not empty; fewer where they are very wide."""
        head: list[Row] = []
        for number, cells in self.rows(data):
            if number >= start and any(cells) and (row := Row.of(number, cells)).filled:
                head.append(row)
                if len(head) >= max(_FEWEST_HEAD_ROWS, min(HEAD_ROWS, _HEAD_CELLS // len(cells))):
                    break
        return head


def find_dialect(
    data: bytes, format: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[Dialect, bytes]:
    """The dialect, and the data to split by it, which has the same lines as the file."""
    quote, separator = _QUOTES[options.quote], options.separator
    if hint := re.match(rb'"?sep=([^\w\r\n"\x80-\xff])"?(?=[\r\n])', data):
        separator, data = separator or hint[1].decode(), data[hint.end() :]
    separator = separator or _likeliest_separator(data, format, quote, options, expected)
    if separator == " ":
        return Dialect("\t", quote), _tabbed(data, quote, options)
    return Dialect(separator, quote), data


def line_start(data: bytes, number: int) -> int:
    ends = chain([0], (end.end() for end in _LINE_END.finditer(data)))
    return next(islice(ends, max(0, number - 1), None), len(data))


def _likeliest_separator(
    data: bytes, format: str, quote: str, options: ReadOptions, expected: Sequence[str]
) -> str:
    """The one that gives the most rows of one width, and the names that the recipe expects."""
    start = options.header or 1
    sample = _sample(data, start)

    def merit(head: list[Row]) -> tuple[bool, int]:
        width, rows = _commonest_width(head)
        if options.names:
            return width == len(options.names), rows
        return any(len(row.cells) > 1 and names_any(row.cells, expected) for row in head[:20]), rows

    marks = [mark for mark in _SEPARATORS if mark == "," or mark.encode() in sample]
    heads = {mark: Dialect(mark, quote).head(sample, start) for mark in marks}
    merits = {mark: merit(head) for mark, head in heads.items()}
    best = max(marks, key=merits.__getitem__)
    lone = [row.cells[0] for row in heads[","][:1] if len(row.cells) == 1]
    unmarked = not heads[best] or len(heads[best][0].cells) == 1 or best == "\t"
    tabbed = _tabbed(sample, quote, options) if unmarked or lone else b""
    aligned = Dialect("\t", quote).head(tabbed, start)
    spaced = merit(aligned)
    if names_any(lone, expected) and not merits[best][0] and not spaced[0]:
        return "\t" if format == "tsv" else ","  # the target is the only column
    if unmarked and spaced > merits[best] and spaced[1] > len(aligned) / 2:
        return " "
    return best if merits[best][1] else "\t" if format == "tsv" else ","


def _sample(data: bytes, start: int) -> bytes:
    data = data[: line_start(data, start) + _SAMPLE_BYTES]
    return data[: line_start(data, start + 3 * HEAD_ROWS)].decode(errors="ignore").encode()


def _commonest_width(head: list[Row]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for row in head if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _tabbed(data: bytes, quote: str, options: ReadOptions) -> bytes:
    """Aligned text with tabs between its cells. Single spaces stay if wider ones part the cells."""
    start = options.header or 1
    sample = _sample(data, start)

    def replaced(source: bytes, spaces: bytes) -> bytes:
        source = b"\n".join(line.strip(b" \t") for line in source.splitlines())
        if not quote or quote.encode() not in source:
            return re.sub(spaces, b"\t", source)
        quoted = rb"(?<!\S)(%b[^%b\n]*%b)|" % ((quote.encode(),) * 3)
        return re.sub(quoted + spaces, lambda match: match[1] or b"\t", source)

    def even_rows(spaces: bytes) -> int:
        return _commonest_width(Dialect("\t", quote).head(replaced(sample, spaces), start))[1]

    return replaced(data, max(_SPACES, key=even_rows))
