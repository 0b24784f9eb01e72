"""Workbooks, JSON, ARFF, Parquet, folders and the published tables."""

import bz2
import datetime as dt
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from support import REAL_DATA, TARGETS, as_loaded, real_table

import balanceflow as bf
from balanceflow.io.options import ReadOptions
from balanceflow.io.read.table import read

ROWS = [["n", "x", "y"], [1, 1.234, "a"], [2, 2.5, "b"], [3, 0.5, "a"]]
TABLE = as_loaded(pd.DataFrame(ROWS[1:], columns=ROWS[0]))


def workbook(edit=lambda sheet: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(sheet)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def ods(rows):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{space}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="one">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return saved.getvalue()


def test_a_sheet_is_found_among_notes_and_titles(load):
    shifted = [["Report"], [], *([None, *row] for row in ROWS)]
    assert_frame_equal(load(workbook(notes=[["Read me"]], data=shifted), "a.xlsx"), TABLE)


def test_several_tables_need_sheet(load, refusal):
    content = workbook(old=ROWS[:3], new=ROWS)
    assert "`sheet: old`" in refusal(content, "a.xlsx")
    assert "one of 'old', 'new'" in refusal(content, "a.xlsx", sheet="newer")
    for sheet in ("NEW", "2"):
        assert_frame_equal(load(content, "a.xlsx", sheet=sheet), TABLE)


def test_cells_of_a_sheet_keep_their_meaning(load):
    rows = [
        ["code", "stored", "typed", "flag", "day", "y"],
        ["007", 1.234, "1,5", True, dt.date(2024, 1, 31), "a"],
        [12, 2, "1.234", False, dt.datetime(2024, 2, 1, 8, 30), "b"],
    ]
    assert load(workbook(data=rows), "a.xlsx").to_numpy().tolist() == [
        ["007", 1.234, "1,5", "TRUE", pd.Timestamp("2024-01-31"), "a"],
        ["12", 2, "1.234", "FALSE", pd.Timestamp("2024-02-01 08:30"), "b"],
    ]


def test_a_merged_cell_belongs_to_each_of_its_rows(load):
    content = workbook(lambda sheet: sheet.merge_cells("A2:A3"), data=ROWS)
    assert load(content, "a.xlsx")["n"].tolist() == [1, 1, 3]


def test_a_stray_far_cell_is_refused(refusal):
    content = workbook(lambda sheet: sheet.cell(1_048_576, 16_384, "x"), data=ROWS)
    assert "XFD1048576" in refusal(content, "a.xlsx")


def test_ods(load):
    def cell(value):
        if isinstance(value, str):
            inside = f'office:value-type="string"><text:p>{value}</text:p>'
        else:
            inside = f'office:value-type="float" office:value="{value}">'
        return f"<table:table-cell {inside}</table:table-cell>"

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS)
    assert_frame_equal(load(ods(rows), "a.ods"), TABLE)


def test_ods_that_repeats_a_cell_without_end_is_refused(refusal):
    rows = (
        '<table:table-row table:number-rows-repeated="9000"><table:table-cell '
        'table:number-columns-repeated="9000" office:value-type="float" office:value="1"/>'
        "</table:table-row>"
    )
    assert "81,000,000 cells" in refusal(ods(rows), "a.ods")


RECORDS = [
    '{"id": 9007199254740993, "at": {"x": 0.1}, "ok": true, "tags": [1.10], "y": "a"}',
    '{"y": "b", "at": {"x": 1e-320}, "ok": null, "tags": []}',
]


@pytest.mark.parametrize(
    "content",
    ["\n".join(RECORDS), f"[{','.join(RECORDS)}]", f'{{"n": 2, "data": [{",".join(RECORDS)}]}}'],
    ids=["lines", "list", "wrapped"],
)
def test_json(load, content):
    expected = {
        "id": pd.array([9007199254740993, None]),
        "at.x": [0.1, 1e-320],
        "ok": pd.array([True, None]),
        "tags": ["[1.10]", "[]"],
        "y": ["a", "b"],
    }
    assert_frame_equal(load(content, "a.json"), as_loaded(pd.DataFrame(expected)), check_exact=True)


ARFF = """% made up
@RELATION r
@attribute 'a b' numeric
@attribute level {2, 'x, y', '?'}
@attribute y{p,q}
@data
1.5, 'x, y', p % comment
?,'?',q
{2 q}
"""


def test_arff_dense_and_sparse(load):
    expected = {"a b": [1.5, None, 0], "level": ["x, y", "?", "2"], "y": ["p", "q", "q"]}
    assert_frame_equal(load(ARFF, "a.arff"), as_loaded(pd.DataFrame(expected)))


@pytest.mark.parametrize(
    ("pattern", "cell", "meant"),
    [
        ('"yyyy-dd-MM"', "2023-04-11", "2023-11-04"),
        ("dd/MM/yy", "15/03/85", "1985-03-15"),
        ("yyyyMMdd % packed", "20230411", "2023-04-11"),
        ("\"EEE, d MMM yyyy 'at' h:mm a\"", "'Tue, 11 Apr 2023 at 3:05 PM'", "2023-04-11 15:05"),
        ("'MM/dd/yyyy HH:mm:ss.SSSZ'", "'04/11/2023 10:00:00.250+0200'", "2023-04-11 08:00:00.25Z"),
        ("HH:mm", "08:30", "1970-01-01 08:30"),
        ("", "2023-04-11T10:00:00", "2023-04-11 10:00"),
    ],
)
def test_an_arff_date_follows_its_pattern(load, pattern, cell, meant):
    content = (
        f"@relation r\n@attribute d date {pattern}\n@attribute y {{p,q}}\n@data\n{cell},p\n?,q"
    )
    assert load(content, "a.arff")["d"].tolist() == [pd.Timestamp(meant), pd.NaT]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"y": 1}\n{"y": 2,}', "Line 2 "),
        ("a.jsonl", '{"y": 1}\n{"y": 2, "y": 3}', "'y' is given twice"),
        ("a.jsonl", '{"y": 1}\n[2]', "no record of names and values in line 2"),
        ("a.json", '{"y": {"0": 1, "1": 2}}', "list of records"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"y": "\\ud800"}]', "half of a character"),
        ("a.json", "[]", "no rows"),
        ("a.arff", ARFF + "1,2\n", "2 values in line 10"),
        ("a.arff", ARFF + "one,2,p\n", "'one' (line 10 "),
        ("a.arff", ARFF + "1,'2,p\n", "line 10"),
        ("a.arff", ARFF + "{7 p}\n", "line 10"),
        ("a.arff", ARFF.replace("numeric", "relational"), "line 3"),
        (
            "a.arff",
            ARFF.replace("numeric", "date dd/MM"),
            "'1.5' (line 7 of a.arff) by the pattern",
        ),
        ("a.csv.xz", lzma.compress(b"x,y\n1,a\n")[:30] + bytes(30), "damaged"),
        ("a.csv.bz2", bz2.compress(b"x,y\n1,a\n")[:-9], "damaged"),
        ("a.tar", bytes(257) + b"ustar\0", "a tar archive"),
        ("a.parquet", "x,y\n1,a\n", "not a whole Parquet file"),
        ("a.feather", "x,y\n1,a\n", "not a whole Feather file"),
        ("a.xlsx", "x,y\n1,a\n", "not a workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0 cut", "cannot be opened"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_files_are_refused(refusal, name, content, message):
    assert message in refusal(content, name)


def test_parquet_keeps_long_ids_beside_nulls_and_takes_declared_types(project, load):
    columns = {"id": [2**62 + 1, None], "n": ["1", "2"], "kept": ["1", " ?"], "y": ["a", "b"]}
    pq.write_table(pa.table(columns), project.folder / "a.parquet")
    loaded = load(None, "a.parquet", types={"n": "integer"})
    expected = pd.DataFrame(columns | {"id": pd.array(columns["id"]), "n": [1, 2]})
    assert_frame_equal(loaded, as_loaded(expected))


def test_pandas_row_numbers_are_not_a_column(project, load):
    TABLE.set_axis([5, 2, 9]).to_parquet(project.folder / "a.parquet")
    assert_frame_equal(load(None, "a.parquet"), TABLE)


@pytest.fixture
def parts(project):
    folder = project.folder / "parts"
    folder.mkdir()
    (folder / "part-2.csv").write_text("code,n,day,y\n12,1,03/04/2024,a\n")
    (folder / "part-3.csv").write_text("code,n,day,y\n")
    (folder / "part-10.csv").write_text("Y;N;day;code\nb;2,5;31/01/2024;007\n")
    (folder / "README.txt").write_text("Two days of sales")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("path", ["parts", "parts/*.csv", "**/part-*"])
def test_files_are_typed_as_one_table(parts, load, path):
    assert load(None, path).to_numpy().tolist() == [
        ["12", 1.0, pd.Timestamp("2024-04-03"), "a"],
        ["007", 2.5, pd.Timestamp("2024-01-31"), "b"],
    ]


def test_every_table_in_a_folder_is_read(project, parts, load, refusal):
    rows = b"code,n,day,y\n1,1,,a\n"
    packed = {"txt": rows, "csv.bz2": bz2.compress(rows), "csv.xz": lzma.compress(rows)}
    for ending, content in {**packed, "csv.zst": pa.compress(rows, "zstd", asbytes=True)}.items():
        (parts / f"more.{ending}").write_bytes(content)
    (linked := project.folder / "elsewhere").mkdir()
    (linked / "a.csv").write_bytes(rows)
    (parts / "linked").symlink_to(linked)
    (linked / "loop").symlink_to(parts)
    assert len(load(None, "parts")) == 7
    (parts / "more.csv.1").write_bytes(rows)
    assert "more.csv.1" in refusal(None, "parts")
    (parts / "_delta_log").mkdir()
    assert "Delta" in refusal(None, "parts")


def test_unlike_files_are_refused(parts, refusal):
    (parts / "part-4.csv").write_text("code,m,day,y\n1,1,,a\n")
    assert "part-4.csv has other columns" in refusal(None, "parts")
    TABLE.to_parquet(parts / "part-5.parquet")
    assert "several formats" in refusal(None, "parts")


def test_given_parts_are_typed_as_one_table(tmp_path):
    files = {"a": "code,y\n1,no\n2,no\n", "b": "y,code\nno.,007\n", "c": "Y;code\nyes;3\nno;4\n"}
    for name, content in {**files, "short": "code\n1\n", "empty": "code,y\n"}.items():
        (tmp_path / name).write_text(content)
    loaded = read(ReadOptions("a", test="b", validation="c", spellings="merge"), tmp_path, "y")
    assert loaded.frame["code"].tolist() == ["1", "2", "3", "4", "007"]
    assert loaded.frame["y"].tolist() == ["no", "no", "yes", "no", "no"]
    assert (loaded.held_out, loaded.name_row(4)) == ({"validation": 2, "test": 1}, "line 2 of b")
    assert [each.name for each in loaded.inputs] == ["a", "c", "b"]
    for test, message in ("short", "lacks y"), ("empty", "no test rows"), ("[ab]", "both train"):
        with pytest.raises(bf.DataError, match=message):
            read(ReadOptions("a", test=test), tmp_path, "y")


def test_a_comment_above_headless_rows_is_no_row(load):
    assert len(load("|1x3 Cross validator\n25, no.\n38, yes.\n", names=["age", "y"])) == 2


def test_parquet_parts_share_types_and_keep_their_folders_values(project, load):
    for year, n, level in ((2023, 1, "low"), (2024, None, "high")):
        (folder := project.folder / "parts" / f"year={year}").mkdir(parents=True)
        columns = {"n": pa.array([n], pa.int8()), "y": pa.array([level]).dictionary_encode()}
        pq.write_table(pa.table(columns), folder / "0.parquet")
    loaded = load(None, "parts")
    assert loaded.dtypes.astype(str).tolist() == ["Int8", "category", "int64"]
    assert loaded[["y", "year"]].to_numpy().tolist() == [["low", 2023], ["high", 2024]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "what to read"),
        ({"path": "a", "database": "sqlite://"}, "both say"),
        ({"database": "sqlite://"}, "needs a `query`"),
        ({"path": "a", "encoding": "klingon"}, "no encoding"),
        ({"path": "a", "separator": "::"}, "one character"),
        ({"path": "a", "names": ["a", "a"]}, "repeated"),
    ],
)
def test_keys_that_cannot_work_are_recipe_errors(project, options, message):
    with pytest.raises(bf.RecipeError, match=message):
        project.run(options, [])


def published(name):
    real_table("car")
    return str(REAL_DATA / "as-published" / name)


@pytest.mark.parametrize(
    ("file", "clean", "options"),
    [
        ("Telco-Customer-Churn.csv", "telco_churn", {}),
        ("arrhythmia.arff", "arrhythmia", {}),
        ("bank-additional.zip", "bank_marketing", {"member": "bank-additional-full.csv"}),
        ("car.arff", "car", {}),
        ("ecoli.data", "ecoli", None),
        ("mammography.csv", "mammography", None),
        ("online_shoppers_intention.csv", "online_shoppers", {}),
        ("sick.arff", "sick", {}),
    ],
)
def test_published_tables_hold_the_cells_of_their_clean_copies(load, file, clean, options):
    expected = pd.read_csv(real_table(clean), dtype=str, keep_default_na=False, na_values=[""])
    options = {"names": list(expected)} if options is None else options
    loaded = load(None, published(file), TARGETS[clean], **options)
    if clean == "mammography":
        expected["class"] = expected["class"].replace("0", "-1")
    numeric = dict.fromkeys(loaded.select_dtypes("number"), float)
    assert_frame_equal(
        loaded.astype(numeric), as_loaded(expected.astype(numeric)), check_exact=True
    )


@pytest.mark.parametrize(
    ("file", "target", "options", "numbers", "missing", "counts"),
    [
        ("adult.data", "o", {"names": list("abcdefghijklmno")}, 6, 4262, [24720, 7841]),
        ("bank-additional.csv", "y", {}, 10, 0, [3668, 451]),
        ("cad.xlsx", "Cath", {}, 34, 0, [216, 87]),
        ("pima.dat", "Class", {}, 8, 0, [500, 268]),
    ],
)
def test_other_published_tables(load, file, target, options, numbers, missing, counts):
    loaded = load(None, published(file), target, **options)
    assert loaded[target].value_counts().tolist() == counts
    assert (loaded.select_dtypes("number").shape[1], loaded.isna().sum().sum()) == (
        numbers,
        missing,
    )


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Thu Jan 02 03:04:05 UTC 2020", "2020-01-02T03:04:05Z"),
        ("yyyy-MM-dd HH:mm z", "2020-01-02 03:04 GMT+02:00", "2020-01-02T03:04+02:00"),
        ("yyyy-MM-dd HH:mm:ss.S", "2020-01-02 03:04:05.5", "2020-01-02T03:04:05.005"),
    ],
)
def test_javas_zones_and_milliseconds(load, pattern, cell, expected):
    head = f'@relation r\n@attribute x date "{pattern}"\n@attribute y {{a,b}}\n@data\n'
    assert load(f"{head}'{cell}',a\n'{cell}',b\n", "a.arff")["x"][0] == pd.Timestamp(expected)


def test_what_parquet_loses_of_a_frame_is_named(tmp_path):
    grades = pd.Categorical([1, 2, 3], [3, 2, 1], ordered=True)
    frame = pd.DataFrame({"grade": grades, "word": grades.rename_categories(str)}, [7, 1, 900])
    frame.to_parquet(tmp_path / "a.parquet")
    index, order = read(ReadOptions("a.parquet"), tmp_path, None).notes
    assert "pandas index" in index and "order of the levels of grade" in order
