import io
import runpy

from PIL import Image
from support import ROOT

from balanceflow.registry import Registry

DOCS = ROOT / "docs"


def test_the_gallery_shows_every_sampler():
    page = (DOCS / "gallery.md").read_text(encoding="utf-8")
    samplers = {name for name, step in Registry().built_in.items() if step.is_sampler}
    assert {file.stem for file in (DOCS / "gallery").iterdir()} == samplers
    assert all(f"(gallery/{name}.png)" in page for name in samplers)


def test_its_script_draws_the_table_that_the_page_names():
    script = runpy.run_path(str(DOCS / "gallery.py"))
    assert script["RECIPE"].splitlines()[-1].strip() in (DOCS / "gallery.md").read_text("utf-8")
    change = script["change_by"]("smote")
    assert script["counts"](change.after) == "640 : 640 : 640"
    drawn = Image.open(io.BytesIO(script["picture"]("smote", change)))
    with Image.open(DOCS / "gallery" / "smote.png") as stored:
        assert drawn.size == stored.size
