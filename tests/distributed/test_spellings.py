"""Spellings are settled over all the files, wherever they are read."""

import pytest

pytestmark = pytest.mark.xdist_group("cluster")


def test_the_commonest_spelling_of_all_files_wins(project, both, settings):
    settings(block_size=20)
    (project.folder / "in-1.csv").write_text("sure,y\nYes,a\nYes,b\nno,a\n")
    (project.folder / "in-2.csv").write_text("sure,y\nyes,a\nyes,b\nyes,b\n")
    train = both(project.write({"path": "in-*.csv", "spellings": "merge"}, [])).train
    assert train["sure"].tolist() == ["yes", "yes", "no", "yes", "yes", "yes"]
