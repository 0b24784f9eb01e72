"""Columns of text get the types that people mean, and no value changes on the way."""

import datetime as dt
import io
import json
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import balanceflow as bf
from balanceflow.io.options import ReadOptions
from balanceflow.io.read.table import read


def table(cells, separator="\t"):
    rows = (f"{cell}{separator}{'ab'[number % 2]}\n" for number, cell in enumerate(cells))
    return f"x{separator}y\n" + "".join(rows)


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        ("1|-2|+3", "int64", [1, -2, 3]),
        ("1||?|N/A|-|#DIV/0!|4", "Int64", [1, *[None] * 5, 4]),
        ("9223372036854775807||1", "Int64", [2**63 - 1, None, 1]),
        ("18446744073709551615|1", "uint64", [2**64 - 1, 1]),
        ("4.0|1e+05|4.0|0|0.00|-0.0|.5|0.5", "float64", [4, 1e5, 4, 0, 0, 0, 0.5, 0.5]),
        ("1.0|2.0", "float64", [1, 2]),
        ("1.10|1.20|2.00", "float64", [1.1, 1.2, 2]),
        ("1.5|1.10|2.75", "float64", [1.5, 1.1, 2.75]),
        ("1e3|.5|5.|-inf|NaN", "float64", [1000, 0.5, 5, float("-inf"), None]),
        ("1.234|5.678", "float64", [1.234, 5.678]),
        ("1,5|1.234|2", "float64", [1.5, 1234, 2]),
        ("1,234.5|1,234|2", "float64", [1234.5, 1234, 2]),
        ("1.234,5|1,234", "float64", [1234.5, 1.234]),
        ("1,234,567|1,234|12,34,567", "int64", [1234567, 1234, 1234567]),
        ("1 234,5|1\u202f000|1'000", "float64", [1234.5, 1000, 1000]),
        ("１２|−3|(4)|5-", "int64", [12, -3, -4, -5]),
        ("$1.50|-$2|($3)|4", "float64", [1.5, -2, -3, 4]),
        ("|".join(["$9.99", "$20"] * 3), "float64", [9.99, 20] * 3),
        ("12%|7.5 %", "float64", [12, 7.5]),
        ("inf|Infinity|1.5", "float64", [float("inf"), float("inf"), 1.5]),
        ("|", "float64", [None, None]),
        ("a|?|NA", "str", ["a", None, "NA"]),
    ],
)
def test_numbers(load, cells, dtype, expected):
    column = load(table(cells.split("|")))["x"]
    assert (str(column.dtype), values(column)) == (dtype, expected)


@pytest.mark.parametrize(
    "cells",
    [
        "00123|456",
        "003.1|250.01",
        "+4915112345678|+4915112345679",
        "123456789012345678901|1",
        "-1|18446744073709551615",
        "1234567890123456789.0|1234567890123456780.0",
        "NA|DE|None|null|N/A",
        "NA|NA",
        "TRUE|FALSE|TRUE",
        "yes|no",
        "0x10|0x11",
        "9007199254740993.0|9007199254740995.0",
        "|".join(f"{number}xx" for number in range(860, 880)),
        "|".join(["Good.", "good", *(f"remark {number}" for number in range(20))]),
        "1e999|2e999",
        "|".join([*map(str, range(10000, 10058)), "860xx", "86**1"]),
        "01:00:00|23:30:00",
        "192.168.100.200|192.168.100.201",
        "1.2.3|1.10.2",
        "12-34-56|40-47-84",
        "36 months|60 months",
        "1-|2-|1|2",
        "(1)|(2)|(1)",
        "|".join(["$5", "$10"] * 3),
        "|".join(["5%", "12%"] * 3),
        "110101199003074512|11010119900307451X|110101199003074513",
        "|".join(["2", "3", "4", "5more"] * 5),
        "|".join(["0", "1", "2"] * 15 + ["3+"] * 3),
        "2024-03-30T10:00+01:00|2024-03-31T10:00+02:00",
    ],
)
def test_text_stays_as_typed(load, cells):
    assert load(table(cells.split("|")))["x"].tolist() == cells.split("|")


@settings(max_examples=15)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=30))
def test_floats_are_exact(load, numbers):
    loaded = load(table(map(repr, numbers)))["x"]
    assert [each.hex() for each in loaded] == [each.hex() for each in numbers]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y年%m月%d日",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%B %dth, %Y",
        "%a, %d %B %Y",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%m/%d/%Y %I:%M %p",
        "%Y年%m月%d日 %H时%M分%S秒",
        "%Y-%m-%d %H:%M:%S+0530",
        "%Y-%m-%dT%H:%MZ",
    ],
)
def test_dates(load, spelling):
    moments = [dt.datetime(2023, 11, 22, 0, 5, 6, 7), dt.datetime(2024, 2, 3, 12, 30, 59)]
    cells = [moment.strftime(spelling) for moment in moments]
    pattern = spelling.replace("+0530", "%z").replace("Z", "%z")
    expected = [dt.datetime.strptime(cell, pattern).isoformat() for cell in cells]
    loaded = load(table([*cells, "N/A"]))["x"]
    assert [each.isoformat() for each in loaded] == [*expected, "NaT"]


def test_times_as_chinese_and_korean_windows_write_them(load):
    cells = ["2023/11/22 下午3:05:00", "2023-11-22 오전 12:05", "2023年11月22日 星期三"]
    expected = ["2023-11-22 15:05", "2023-11-22 00:05", "2023-11-22"]
    assert load(table(cells))["x"].tolist() == list(map(pd.Timestamp, expected))


def test_like_columns_share_a_block_and_can_be_changed(tmp_path):
    (tmp_path / "a.csv").write_text("a,t,n,b,at\n0.5,x,1,-1e3,2024-01-01T10:00Z\n")
    frame = read(ReadOptions("a.csv"), tmp_path, None).frame
    assert (list(frame), frame._mgr.nblocks) == (["a", "t", "n", "b", "at"], 4)
    for name in frame:
        frame.loc[0, name] = frame[name][0]


def test_nanoseconds_survive(load):
    cells = ["2024-01-01 10:00:00.123456789", "2024-01-02"]
    assert load(table(cells))["x"].tolist() == list(map(pd.Timestamp, cells))


MANY = [str(number) for number in range(20)]
LAST = "9999-12-31 23:59:59.9999999"
DAYS = ["03/04/2024", "05/06/2024"]


@pytest.mark.parametrize(
    ("cells", "message", "key", "first"),
    [
        (DAYS, "`date_order: dmy`", {"date_order": "dmy"}, pd.Timestamp("2024-04-03")),
        (DAYS, "'03/04/2024' (line 2 ", {"date_order": "mdy"}, pd.Timestamp("2024-03-04")),
        (["23/11/22"] * 2, "`date_order: ymd`", {"date_order": "ymd"}, pd.Timestamp("2023-11-22")),
        (["1,234", "5"], "'1,234' (line 2 ", {"decimal": "."}, 1234),
        (["1,234", "0.5"], '`decimal: ","`', {"decimal": ","}, 1.234),
        (["1,5", "0.5"], "both '0.5'", {"decimal": ","}, 1.5),
        (["low", *MANY], '`missing: ["low"]`', {"missing": ["low"]}, None),
        (["low", *MANY], "`types: {x: category}`", {"types": {"x": "category"}}, "low"),
        (["low", *"01" * 20], "'low' (line 2 ", {"missing": ["low"]}, None),
        ([f"{n} kg" for n in MANY], "`types: {x: number}`", {"types": {"x": "number"}}, 0),
        (["07.5", *["1.5"] * 9], "'07.5' (line 2 ", {"types": {"x": "number"}}, 7.5),
        (["3.10", "3.9", "3.11"], "or a version", {"types": {"x": "category"}}, "3.10"),
        (["250", "250.00", "401.9"], "would be one number", {"types": {"x": "category"}}, "250"),
        (["1E2", "10E1"], "would be one number", {"types": {"x": "number"}}, 100),
        (["0.1", "0.10000000000000000001"], "one number", {"types": {"x": "category"}}, "0.1"),
        (["9007199254740993", "0.5", "1.5"], "round", {"types": {"x": "number"}}, 2**53),
        (["1e-400", "0", "2.5"], "round", {"types": {"x": "category"}}, "1e-400"),
        ([LAST, "2020-01-01 00:00:00.1234567"], "1678 to 2261", {"missing": [LAST]}, None),
        (["soon", *["1 days 00:00:00"] * 9], "hold durations", {"missing": ["soon"]}, None),
        (["15/03/55"] * 2, "`last_year", {"last_year": 2010}, pd.Timestamp("1955-03-15")),
        (["15-Mar-35"] * 2, "either century", {"last_year": 2060}, pd.Timestamp("2035-03-15")),
        (["Aa", "AA", "AA"], "and 'Aa' (line 2 ", {"spellings": "keep"}, "Aa"),
        (["ｎｏ.", "no", "no"], "`spellings: merge`", {"spellings": "merge"}, "no"),
        (["Aa", "AA"], "`types: {x: category}`", {"types": {"x": "category"}}, "Aa"),
        (["$1", "€2"], "one unit", {"types": {"x": "category"}}, "$1"),
        (["5%", "0.2"], "one unit", {"types": {"x": "category"}}, "5%"),
        (["2023-02-30", *["2023-02-03"] * 9], "line 2 ", {"missing": ["2023-02-30"]}, None),
        (["13/01/2024", "01/13/2024"], "two orders", {"types": {"x": "category"}}, "13/01/2024"),
    ],
)
def test_an_ambiguity_names_the_key_that_settles_it(load, refusal, cells, message, key, first):
    assert message in refusal(table(cells))
    assert values(load(table(cells), **key)["x"])[0] == first


def test_a_point_among_semicolons_is_ambiguous(load, refusal):
    content = table(["1.234", "999"], ";")
    assert "`decimal" in refusal(content)
    assert load(content, decimal=",")["x"].tolist() == [1234, 999]


def test_other_columns_settle_marks_and_orders(load):
    row = load("a;b;c;d;y\n1,234;0,5;03/04/2024;31/01/2024;p\n1;1;03/04/2024;;q\n").iloc[0]
    assert (row["a"], row["c"]) == (1.234, pd.Timestamp("2024-04-03"))


@pytest.mark.parametrize(
    ("cells", "kind", "dtype", "expected"),
    [
        ("007|8", "integer", "int64", [7, 8]),
        ("1234567890123456789.0|1e2", "integer", "int64", [1234567890123456789, 100]),
        ("1|2", "number", "float64", [1, 2]),
        ("1.50|?", "category", "str", ["1.50", "?"]),
        ("20240131|2024-02", "date", "datetime64[us]", ["2024-01-31", "2024-02-01"]),
        (
            "2024-01-01T01:00+01:00|2024-01-01T00:00Z",
            "date",
            "datetime64[us, UTC]",
            ["2024-01-01T00:00Z"] * 2,
        ),
    ],
)
def test_declared_types(load, cells, kind, dtype, expected):
    column = load(table(cells.split("|")), types={"x": kind})["x"]
    assert str(column.dtype) == dtype
    assert column.tolist() == (list(map(pd.Timestamp, expected)) if kind == "date" else expected)


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("1.5", "integer"), ("1" * 25, "integer"), ("a", "number"), ("2k", "number"), ("a", "date")],
)
def test_a_cell_that_breaks_its_declared_type_is_named(refusal, cell, kind):
    assert f"'{cell}' (line 3 " in refusal(table(["20240101", cell]), types={"x": kind})


def test_a_misspelt_column_in_types_is_refused(refusal):
    assert "Did you mean 'size'" in refusal("size,y\n1,a\n2,b\n", types={"sise": "number"})


def test_missing_applies_to_every_column(load):
    loaded = load("a,b,y\n-999.0,none,p\n1.5,red,q\n", missing=["-999", "none"])
    assert loaded.iloc[0].isna().tolist() == [True, True, False]


@pytest.mark.parametrize("gap", ["NA", "N/A", "NaN", "NULL", "#N/A"])
def test_a_label_that_may_be_missing_is_not_taken_for_a_class(project, load, refusal, gap):
    content = f"x,y\n1,yes\n2,no\n3,{gap}\n"
    assert f"'{gap}' (line 4 of data.csv) could be a missing value or a class" in refusal(content)
    assert load(content, types={"y": "category"})["y"].tolist() == ["yes", "no", gap]
    kept = project.run({"path": "data.csv", "missing": [gap]}, ["drop_missing"]).train
    assert kept["y"].tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    "labels",
    [
        *("+1 -1", "1.00 0.00", "0.0 1.0", "01 02", "1 other", "0 1", "1.1 1.10 1.2"),
        *("5% 10%", "1- 1 2-", "NA EU APAC", "None Mild Severe", "- + ++"),
    ],
)
def test_labels_are_written_back_as_typed(project, labels):
    content = "x,y\n" + "".join(f"{n},{label}\n" for n, label in enumerate(labels.split() * 3))
    project.run(content, [{"export": "out.csv"}])
    assert (project.folder / "out.csv").read_text() == content


def test_new_rows_take_the_types_of_the_training_file(tmp_path):
    (tmp_path / "old.csv").write_text("code;price;day;y\n007;1,5;31/01/2024;a\nx;2;01/02/2024;b\n")
    (tmp_path / "new.csv").write_text("code;price;day\n12;1,234;03/04/2024\n")
    like = json.loads(json.dumps(read(ReadOptions("old.csv"), tmp_path, "y").typing))
    new = read(ReadOptions("new.csv", types={"y": "category"}), tmp_path, None, like).frame
    assert new.iloc[0].tolist() == ["12", 1.234, pd.Timestamp("2024-04-03")]


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_a_list_in_one_column_is_no_evidence_for_another(load, refusal, separator):
    content = "ph|signs|y\n7.310|2,3|a\n7.402|3|b\n".replace("|", separator)
    assert "'7.310' (line 2 " in refusal(content)
    loaded = load(content, decimal=".", types={"signs": "category"})
    assert loaded.iloc[0].tolist() == [7.31, "2,3", "a"]


def test_a_comma_among_decimal_points_may_be_a_list(refusal):
    assert "`types: {signs: category}`" in refusal('ph,signs,y\n7.3,"2,3",a\n7.4,3,b\n')


def test_all_questions_are_asked_at_once(refusal):
    rows = "03/04/55;1,234;Yes;1;a\n05/06/60;5;yes;2;b\n05/06/61;6;no;2;b\nTotal;;;5;\n"
    message = refusal("day;sum;sure;n;y\n" + rows)
    assert all(f"`{key}" in message for key in ("totals", "date_order", "last_year", "decimal"))
    assert "`spellings" in message


@settings(max_examples=25)
@given(st.lists(st.from_regex(r"[1-9]\d{0,18}(\.[05]{1,2})?(E[0-2])?", fullmatch=True), min_size=2))
def test_distinct_cells_stay_distinct_or_the_run_asks(tmp_path_factory, cells):
    cells = [*cells, *(cell + "0" for cell in cells[2:] if "E" not in cell)]
    folder = tmp_path_factory.mktemp("cells")
    (folder / "t.tsv").write_text(table(cells), "utf-8")
    try:
        outcome = read(ReadOptions("t.tsv"), folder, "y").frame["x"].nunique() == len(set(cells))
    except bf.DataError as question:
        outcome = "`types: {x: category}`" in question.fix
    assert outcome


@pytest.mark.parametrize("pair", ["1.1 1.100", "250 250.00", "1E2 100"])
def test_distinct_cells_of_two_files_stay_distinct_or_the_run_asks(tmp_path, pair):
    for at, cell in enumerate(pair.split()):
        (folder := tmp_path / "cells" / str(at)).mkdir(parents=True)
        (folder / "a.tsv").write_text(table([cell, "0.5"]))
        (folder := tmp_path / "names" / f"k={cell}").mkdir(parents=True)
        (folder / "a.tsv").write_text(table("12"))
    for path, column in ("cells", "x"), ("names", "k"):
        with pytest.raises(bf.DataError, match="would be one number"):
            read(ReadOptions(path), tmp_path, "y")
        kept = read(ReadOptions(path, types={column: "category"}), tmp_path, "y").frame[column]
        assert {*pair.split()} <= {*kept}


def test_exact_decimals_are_not_joined_with_floats(tmp_path):
    for name, cell in {"a": Decimal(2**53 + 1), "b": 0.5}.items():
        pd.DataFrame({"x": [cell]}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(bf.DataError, match="different types"):
        read(ReadOptions("*.parquet"), tmp_path, None)


def test_durations_stay_durations(project, load):
    waits = pd.to_timedelta(["3h", None, "-1h", "27h 1ns"]).tolist()
    frame = pd.DataFrame({"x": waits, "gone": pd.to_timedelta([None] * 4), "y": [*"abab"]})
    project.run(frame, [{"export": "own.csv"}, {"export": "own.jsonl"}])
    frame.to_csv(project.folder / "pandas.csv", index=False)
    for name in ("own.csv", "own.jsonl", "pandas.csv"):
        assert load(None, name)["x"].tolist() == waits
    hours = [dt.timedelta(hours=3), dt.timedelta(hours=6)]
    assert load(sheet(hours, "[h]:mm:ss"), "a.xlsx")["x"].tolist() == hours
    assert load(table(["3:00:00", "-1 day, 3:00:00"]))["x"].tolist() == [
        hours[0],
        dt.timedelta(-1, hours=3),
    ]


def test_money_takes_the_decimal_point_of_other_columns(load):
    assert load('a,b,y\n"$65,548 ",42.10%,p\n"$7,100 ",3.25%,q\n')["a"].tolist() == [65548, 7100]


def test_the_spellings_of_labels_are_asked_about_with_the_rest(refusal):
    assert "`spellings" in refusal("day,y\n03/04/2024,Yes\n05/06/2024,yes\n")


def test_spellings_are_merged_across_files_and_in_new_rows(tmp_path):
    for name, cells in {"a1": "Yes Yes no", "a2": "yes yes yes", "new": "YES No. maybe"}.items():
        (tmp_path / f"{name}.tsv").write_text(table(cells.split()))
    old = read(ReadOptions("a*.tsv", spellings="merge"), tmp_path, "y")
    assert old.frame["x"].tolist() == ["yes", "yes", "no", "yes", "yes", "yes"]
    assert old.notes == ["Merged spellings in x: 'Yes' to 'yes'."]
    new = read(ReadOptions("new.tsv"), tmp_path, None, json.loads(json.dumps(old.typing)))
    assert new.frame["x"].tolist() == ["yes", "no", "maybe"]


def test_labels_may_keep_their_spellings(load):
    assert load("x,y\n1,AA\n2,Aa\n3,aa\n", spellings="keep")["y"].tolist() == ["AA", "Aa", "aa"]


def test_stored_text_is_merged_only_when_asked(load):
    content = pd.DataFrame({"x": pd.Categorical(["A", "a", "a"]), "y": [0, 1, 0]}).to_parquet()
    assert load(content, "a.parquet")["x"].tolist() == ["A", "a", "a"]
    assert load(content, "a.parquet", spellings="merge")["x"].tolist() == ["a"] * 3


def sheet(cells, number_format="General"):
    book = openpyxl.Workbook()
    for row in [("x", "y"), *zip(cells, "ab", strict=True)]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = number_format
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_text_stored_as_text_stays_text(load):
    records = '[{"x": "12", "n": 1, "y": "a"}, {"x": "1.50", "n": 1.0, "y": "b"}]'
    for content, name in (records, "a.json"), (sheet(["12", "1.50"]), "a.xlsx"):
        assert load(content, name)["x"].tolist() == ["12", "1.50"]
        assert load(content, name, types={"x": "number"})["x"].tolist() == [12, 1.5]


@pytest.mark.parametrize("cells", [["4000000000000000", "4000000000000001"], ["1E2", 5]])
def test_stored_codes_are_not_made_numbers(load, cells):
    records = json.dumps([{"x": cell, "y": at} for at, cell in enumerate(cells)])
    for content, name in (records, "a.json"), (sheet(cells), "a.xlsx"):
        assert load(content, name)["x"].tolist() == [*map(str, cells)]


def test_stored_padding_is_not_merged_in_silence(tmp_path, load, refusal):
    records = '[{"x": " a ", "y": 0}, {"x": "a", "y": 1}]'
    assert "`spellings" in refusal(records, "a.json")
    assert load(records, "a.json", spellings="keep")["x"].tolist() == [" a ", "a"]
    (tmp_path / "a.xlsx").write_bytes(sheet([" a ", "a"]))
    assert "' a '" in read(ReadOptions("a.xlsx"), tmp_path, "y").notes[0]


def test_amounts_stored_as_text_are_asked_about_but_codes_are_not(load, refusal):
    rows = [{"zip": str(10115 + n), "price": f"{n}.25", "y": n % 2} for n in range(20)]
    assert "numbers stored as text, such as '0.25'" in refusal(json.dumps(rows), "a.json")
    loaded = load(None, "a.json", types={"price": "number"})
    assert loaded.iloc[0].tolist() == ["10115", 0.25, 0]


SAVED = {
    "percent": table(["83.70%", "120.5%"]).encode(),
    "bare": table(["83.7", "120.5"]).encode(),
    "fractions": table(["0.837", "0.5"]).encode(),
    "dollars": table(["$83.70", "$120.5"]).encode(),
    "euros": table(["83.70 €", "120.5 €"]).encode(),
    "formatted": sheet([0.837, 1.205], "0.00%"),
    "own format": sheet([0.837, 1.205], "0.0 %"),
    "literal sign": sheet([83.7, 120.5], '0.0"%"'),
}


def read_like(folder, old, new):
    for name in old, new:
        (folder / name).write_bytes(SAVED[name])
    like = json.loads(json.dumps(read(ReadOptions(old), folder, "y").typing))
    return read(ReadOptions(new), folder, None, like).frame["x"].tolist()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        *(("percent", new, [83.7, 120.5]) for new in ("formatted", "own format", "literal sign")),
        ("percent", "bare", [83.7, 120.5]),
        ("formatted", "percent", [0.837, 1.205]),
        ("formatted", "fractions", [0.837, 0.5]),
        ("dollars", "bare", [83.7, 120.5]),
        ("bare", "dollars", [83.7, 120.5]),
    ],
)
def test_new_rows_come_on_the_scale_of_training(tmp_path, old, new, expected):
    assert read_like(tmp_path, old, new) == expected


@pytest.mark.parametrize(
    "pair",
    ["percent fractions", "fractions percent", "bare formatted", "formatted bare", "dollars euros"],
)
def test_new_rows_in_a_doubtful_unit_are_refused(tmp_path, pair):
    with pytest.raises(bf.DataError, match="in training it had"):
        read_like(tmp_path, *pair.split())


@pytest.mark.parametrize("far", ["<row/>" * 9000 + "<row>", "<row r='900000'>"], ids=len)
def test_a_vast_sheet_is_refused_though_its_cells_name_no_place(refusal, far):
    stray = far + "<c/>" * 16_000 + "<c><v>1</v></c></row></sheetData>"
    with zipfile.ZipFile(io.BytesIO(SAVED["formatted"])) as small:
        members = {name: small.read(name) for name in small.namelist()}
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as vast:
        for name, content in members.items():
            vast.writestr(name, content.replace(b"</sheetData>", stray.encode()))
    assert "but stores only 7" in refusal(packed.getvalue(), "a.xlsx")


def test_a_word_in_the_test_file_alone_does_not_turn_numbers_into_a_category(project):
    rows = [f"{n % 4},{'uv'[n % 5 > 0]}\n" for n in range(60)]
    (project.folder / "a.csv").write_text("doors,y\n" + "".join(rows))
    (project.folder / "b.csv").write_text("doors,y\n" + "".join(rows[:20]) + "more,u\n" * 6)
    with pytest.raises(bf.DataError, match=r"should hold numbers, but has 'more' \(line 22 of b"):
        project.run({"path": "a.csv", "test": "b.csv"}, [])
    assert "more" in set(project.run({"path": "b.csv", "test": "a.csv"}, []).train["doors"])
