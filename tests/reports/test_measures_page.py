import susan
from susan.knee.morphometry.accuracy import ERRORS
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.page import write_measures_page

ODD_NAME = "<script>alert(1)</script> a/b&c #1"


def measured(case, thickness_mm, verdict="ok", **figures):
    row = {"label": 2, "name": "femoral cartilage", "region": "all", "side": "", "notes": "", "volume_mm3": 9000.0}
    row |= {"thickness_mm": thickness_mm, **figures}
    identity = {"subject": case, "exam": "", "series": ""}
    weights = "" if verdict == "unchecked" else "12ab34cd"
    return Measured(case, verdict, [row], [row | {"region": "TrF"}], identity, weights=weights)


def test_an_outlier_links_to_its_case_and_each_figure_has_its_error(page, tmp_path):
    cases = [measured(f"knee{number}", 2 + number / 10, t2_ms=40.0) for number in range(6)]
    cases.append(measured(ODD_NAME, 4.5))
    page.goto(write_measures_page(tmp_path / "measures.html", cases, 0).as_uri())
    assert page.locator(".outliers a:visible").all_inner_texts() == [ODD_NAME]
    page.click("circle.outlier")
    assert ODD_NAME in page.inner_text("article:target h3")
    assert ERRORS["thickness"] in page.inner_text("h3:text('Thickness, mm') + .error")
    assert "40.0 (40.0 to 40.0)" in page.inner_text("h3:text('T2, ms') ~ table")


def test_the_methods_state_only_what_was_done(page, tmp_path):
    def methods(cases, rejected=0):
        page.goto(write_measures_page(tmp_path / "measures.html", cases, rejected).as_uri())
        return page.inner_text("#methods")

    text = methods([measured("a", 2.0, t2_ms=40.0), measured("b", 2.0, "corrected")], rejected=3)
    for part in (susan.__version__, "12ab34cd", "1 mask was corrected", "3 masks were excluded", "T2 was", "[1] Liu"):
        assert part in text
    text = methods([measured("a", 2.0, "unchecked")])
    assert "by other means" in text and not any(part in text for part in ("automatically", "T2", "excluded"))
    assert "0 masks" in methods([])
