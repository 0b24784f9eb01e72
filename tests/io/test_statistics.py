"""SPSS, SAS, Stata and libsvm, and the formats that are not read."""

import datetime as dt
import gzip
import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyreadstat
import pytest
from sklearn.datasets import dump_svmlight_file
from support import PANDAS_2, REAL_DATA, as_loaded, real_table

from balanceflow.cli import main
from balanceflow.io.options import ReadOptions
from balanceflow.io.read.table import read

SURVEY = pd.DataFrame(
    {
        "age": [41.0, 99, 27],
        "sure": [1.0, 2, 3],
        "pain": [1.0, 5, 10],
        "code": ["12", "", "7"],
        "day": [dt.date(2024, 1, 31), None, dt.date(1955, 3, 15)],
        "y": [0.0, 1, 0],
    }
)
LABELS = {
    "age": {99: "refused"},
    "sure": {1: "yes", 2: "other", 3: "other"},
    "pain": {1: "slight", 10: "worst"},
    "y": {0: "No", 1: "Yes"},
}


def test_labels_become_levels_and_declared_missing_values_are_missing(project, load):
    file = str(project.folder / "a.sav")
    pyreadstat.write_sav(SURVEY, file, variable_value_labels=LABELS, missing_ranges={"age": [99]})
    expected = {
        "age": pd.array([41, None, 27]),
        "sure": ["yes", "other (2)", "other (3)"],
        "pain": ["slight", "5", "worst"],
        "code": ["12", None, "7"],
        "day": np.array(SURVEY["day"], "M8[us]"),
        "y": ["No", "Yes", "No"],
    }
    pd.testing.assert_frame_equal(load(None, "a.sav"), as_loaded(pd.DataFrame(expected)))
    assert load(None, "a.sav", types={"Pain": "integer"})["pain"].tolist() == [1, 5, 10]


@pytest.mark.parametrize("format", ["sav", "dta", "xport"])
def test_a_file_is_known_without_its_ending_and_refused_when_cut(project, load, refusal, format):
    getattr(pyreadstat, f"write_{format}")(SURVEY[["age", "y"]], str(project.folder / "a"))
    assert load(None, "a").to_dict("list") == {"age": [41, 99, 27], "y": [0, 1, 0]}
    assert "cannot be read as" in refusal((project.folder / "a").read_bytes()[:200], "cut")


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("bwages.dta", pd.read_stata), ("german.sas7bdat", partial(pd.read_sas, encoding="ascii"))],
)
def test_published_files_hold_what_pandas_reads(name, oracle):
    real_table("car")
    loaded = read(ReadOptions(name), folder := REAL_DATA / "as-published", None).frame
    if PANDAS_2 and name == "bwages.dta":
        pytest.skip("pandas 2 cannot read Stata 7's format")
    expected = oracle(folder / name)
    assert loaded.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm(load, first):
    features, saved = np.array([[0.5, 0, 2], [0, -1.25, 0]]), io.BytesIO()
    dump_svmlight_file(features, [1, -1], saved, zero_based=not first, comment="made up")
    loaded = load(saved.getvalue(), "a")
    assert list(loaded) == ["y", *(f"feature_{first + n}" for n in range(3))]
    assert loaded.to_numpy().tolist() == [[1, 0.5, 0, 2], [-1, 0, -1.25, 0]]


def test_a_feature_that_one_libsvm_file_never_mentions_is_zero(tmp_path):
    (tmp_path / "a").write_text("+1 2:5\n")
    (tmp_path / "b").write_text("-1 1:2 3:4\n")
    for train, test in "ab", "ba":
        loaded = read(ReadOptions(train, test=test), tmp_path, "y").frame
        assert sorted(loaded.to_numpy().tolist()) == [[-1, 2, 0, 4], [1, 0, 5, 0]]


def saved(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(SURVEY), "is a Python pickle"),
        (saved(lambda to: np.save(to, [1])), "is a NumPy array"),
        (saved(lambda to: pyarrow.orc.write_table(pa.table({"y": [1]}), to)), "is an ORC file"),
        (gzip.compress(b"X\n\0\0\0\3"), "is an R data file"),
        ("<!DOCTYPE html>\n<title>Sign in</title>", "is a web page"),
        (b"\x03\x7c\x01\x1f\x05\0\0\0\x81\0", "nor in any format that can be read"),
        ("1,2 1:5\n", "cannot be read as libsvm"),
        ("1 2000000000:5\n", "2,000,000,000 features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(refusal, content, message):
    assert message in refusal(content, "a")


@pytest.mark.parametrize("format", ["sav", "dta"])
def test_apply_takes_the_codes_of_a_column_declared_a_number(project, format):
    file, out = str(project.folder / f"a.{format}"), project.folder / "out.csv"
    write, rows = getattr(pyreadstat, f"write_{format}"), SURVEY[["pain", "y"]].astype("int32")
    write(rows, file, variable_value_labels={"pain": LABELS["pain"]})
    project.run({"path": file, "types": {"pain": "number"}}, [{"export": {"fitted": "f.json"}}])
    assert main(["apply", str(project.recipe), file, "-o", str(out)]) == 0
    assert pd.read_csv(out)["pain"].tolist() == [1, 5, 10]
