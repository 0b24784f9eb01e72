import pytest

import balanceflow as bf


@pytest.fixture
def load(project):
    """Saves text or bytes as a file, and gives the rows that a recipe loads from it."""

    def load(content, name="data.csv", target="y", **options):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (project.folder / name).write_bytes(data)
        return project.run({"path": name, **options}, [], target).train

    return load


@pytest.fixture
def refusal(load):
    """The message with which that recipe stops."""

    def refusal(*arguments, **options):
        with pytest.raises(bf.DataError) as caught:
            load(*arguments, **options)
        return str(caught.value)

    return refusal
