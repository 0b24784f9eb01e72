"""No table in a folder is passed over in silence, and no stale file is read."""

import fsspec
import pytest

import balanceflow as bf
from balanceflow.io.options import ReadOptions
from balanceflow.io.read.table import read


@pytest.fixture(params=["here", "in storage"])
def folder(request, tmp_path):
    """Saves two rows under each name, and reads a path among them."""
    root = f"memory://{tmp_path.name}" if request.param == "in storage" else str(tmp_path)

    def folder(names, path):
        for name in names.split():
            with fsspec.open(f"{root}/{name}", "w") as stream:
                stream.write("x,y\n1,a\n2,b\n")
        return read(ReadOptions(f"{root}/{path}"), tmp_path, "y")

    yield folder
    if request.param == "in storage":  # which the whole process shares
        fsspec.filesystem("memory").rm(root, recursive=True)


@pytest.mark.parametrize(
    ("names", "path", "files", "passed"),
    [
        ("d/a.txt d/license-plates.txt d/first-names.txt d/b.log", "d", 3, "b.log"),
        ("d/a.dat d/a-names.txt d/README d/_SUCCESS d/.a.crc", "d", 1, ": README, a-names.txt."),
        ("d/2023/a.csv d/_2024/a.csv", "d", 1, "_2024"),
        ("d/a.csv d/_temporary/0/a.csv", "d/**/*.csv", 1, "_temporary/0/a.csv"),
        ("d/_2024/a.csv d/_2024/b.csv", "d/_2024/*.csv", 2, None),
    ],
)
def test_what_is_passed_over_is_named(folder, names, path, files, passed):
    loaded = folder(names, path)
    assert len(loaded.frame) == 2 * files
    assert [passed in note for note in loaded.notes] == [True] * bool(passed)


@pytest.mark.parametrize("path", ["lake", "lake/d", "lake/d/k=1", "lake/d/*/*.csv", "**/*.csv"])
def test_a_delta_table_is_refused_however_it_is_reached(folder, path):
    with pytest.raises(bf.DataError, match="Delta"):
        folder("lake/d/k=1/a.csv lake/d/_delta_log/0.json", path)
