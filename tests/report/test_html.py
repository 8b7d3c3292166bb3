import io
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from remediation_defs.model.effect import Receipt
from remediation_defs.model.plan import Approval
from remediation_defs.report.history import History
from remediation_defs.report.layers import arrange
from remediation_defs.report.markdown import links_text, review_text
from remediation_defs.report.page import html_page
from remediation_defs.report.picture import lineage_svg
from remediation_defs.report.status import MigrationStatus
from remediation_defs.report.terminal import print_status
from tests.support.needs import needs_browser
from tests.support.plans import crowd, delivery_of, finding

MARKUP = "</title></pre></svg><script>document.title='ran'</script><img src=x> \"'&amp; {{7*7}}"
HOSTILE = f"{MARKUP} ![a](b) \x1b[2J\x00\u202e\uffff"
LINK = "https://git.example.com/pull/1?a=b"


def page_of(delivery):
    return html_page(MigrationStatus(delivery.migration, delivery), History((), ()))


def terminal(delivery, **standing):
    console = Console(file=io.StringIO(), width=120)
    print_status(console, MigrationStatus(delivery.migration, delivery, **standing))
    return console.file.getvalue()


@pytest.fixture
def hostile():
    findings = [finding(f"{HOSTILE}{v}", v, text=HOSTILE) for v in ("repaired", "held")]
    receipts = [
        Receipt(effect="note", target=HOSTILE, status="succeeded", detail=HOSTILE, link=link)
        for link in ("javascript:document.title='ran'", LINK, f'{LINK}") <b>')
    ]
    approval = Approval(approver=HOSTILE, plan_digest="d", decisions={HOSTILE: "handled"})
    return delivery_of(findings, HOSTILE, [approval], receipts)


def test_names_stay_text_in_the_picture(hostile):
    elements = list(ElementTree.fromstring(lineage_svg(hostile)).iter())
    tags = {element.tag.partition("}")[2] for element in elements}
    assert tags == {"svg", "rect", "text", "path", "g", "title"}
    assert sum((element.text or "").startswith(MARKUP) for element in elements) == 3


def test_only_web_addresses_become_links_in_markdown(hostile):
    html = MarkdownIt().render(links_text(hostile.receipts) + "\n\n" + review_text(hostile))
    assert html.count("<a ") == 2 and f'<a href="{LINK}">' in html
    assert "<b>" not in html and "<img" not in html and "<script" not in html


def test_no_control_character_reaches_a_page_or_a_terminal(hostile):
    for text in (page_of(hostile), terminal(hostile), review_text(hostile)):
        assert not set("\x1b\x00\u202e\uffff") & set(text) and "x1b" in text


@pytest.mark.parametrize("render", [page_of, review_text, terminal])
def test_reports_say_whether_each_approval_was_signed(render):
    approvals = [
        Approval(approver=name, plan_digest="d", signature=signature)
        for name, signature in (("lead", "U1NI"), ("growth", ""), ("policy:tags", ""))
    ]
    receipt = Receipt(effect="note", target="tag", status="succeeded")
    text = render(delivery_of([], approvals=approvals, receipts=[receipt]))
    assert "lead (signed), growth (not signed), policy:tags (a standing grant)" in text


def test_a_typed_name_cannot_pass_for_a_signed_one():
    approval = Approval(approver="lead (signed), x", plan_digest="d")
    assert '"lead (signed), x" (not signed)' in review_text(delivery_of([], approvals=[approval]))


def test_the_approval_command_asks_for_a_key_only_where_one_is_needed():
    assert "--as NAME --key FILE" in terminal(delivery_of([]), must_sign=True)
    assert "--key" not in terminal(delivery_of([]))


def test_a_step_names_a_few_consumers_and_counts_many():
    assert "Rename user_id (model_0, model_1)" in terminal(delivery_of(crowd(2)))
    assert "Rename user_id (128 consumers)" in terminal(delivery_of(crowd()))


def test_a_consumer_is_drawn_after_all_that_it_reads():
    findings = [finding("a"), finding("b", reads=["a"]), finding("c", reads=["a", "b"])]
    names = [[box.findings[0].consumer.name for box in column] for column in arrange(findings)]
    assert names == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize(
    "findings",
    [
        crowd(),
        [finding(f"m{n}", "held") for n in range(200)],
        [finding(f"m{n}", reads=[f"m{(n - 1) % 200}"]) for n in range(200)],
    ],
    ids=["a tree", "all held", "a long cycle"],
)
def test_200_consumers_fit_in_the_picture_and_each_is_counted_once(findings):
    columns = arrange(findings)
    assert len(columns) <= 8 and max(map(len, columns)) <= 12
    drawn = [f.consumer.id for column in columns for box in column for f in box.findings]
    assert sorted(drawn) == sorted(f.consumer.id for f in findings)


def test_held_consumers_are_the_last_to_lose_their_own_box():
    held = [box for column in arrange(crowd()) for box in column if box.verdict == "held"]
    assert [len(box.findings) for box in held] == [1] * 8


@pytest.mark.slow
def test_a_browser_shows_hostile_names_as_text_and_200_consumers_folded(hostile, tmp_path):
    chromium = needs_browser()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        requests = []
        page.on("request", lambda request: requests.append(request.url))

        def visit(name, delivery):
            file = tmp_path / f"{name}.html"
            file.write_text(page_of(delivery), encoding="utf-8")
            page.goto(file.as_uri())
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
            assert requests.pop() == file.as_uri() and not requests
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        visit("hostile", hostile)
        assert page.title().startswith(MARKUP) and page.locator("script, img").count() == 0
        for place in ("h1", "table.held", "table.repaired", "pre.diff"):
            assert MARKUP in page.locator(place).inner_text()
        links = page.locator("td a").evaluate_all("all => all.map(a => a.href)")
        assert len(links) == 2 and all(link.startswith(LINK) for link in links)

        visit("crowd", delivery_of(crowd()))
        assert page.evaluate("document.documentElement.scrollHeight") < 3500
        assert page.locator("table.held .name:visible").count() == 8
        page.get_by_text("128 repaired", exact=True).click()
        assert page.locator("table.repaired .name:visible").count() == 128
