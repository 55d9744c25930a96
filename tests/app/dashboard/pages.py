"""Helpers that drive the dashboard's pages."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
MARKUP = "</script><a href='//a.test'>%{x}</a><img src=x>"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_and_download(page, name):
    with page.expect_download() as download:
        click_button(page, name)
    return download.value


def read_traces(page, description):
    """Scroll to the plot named `description`, wait until it is drawn, and return its traces."""
    plot = page.get_by_role("img", name=description)
    plot.scroll_into_view_if_needed()
    expect(plot.locator("svg").first).to_be_visible()
    return plot.evaluate("plot => plot.data")


def render_all_plots(page):
    page.locator(".small-plots .plot").first.wait_for()
    for plot in page.locator(".plot:visible").all():
        plot.scroll_into_view_if_needed()
        expect(plot.locator("svg").first).to_be_visible()


def read_named_traces(page, description):
    return {trace.get("name"): trace for trace in read_traces(page, description)}


def read_rows(page, label):
    """Return the cell texts of each body row of the table named `label`."""
    rows = page.get_by_role("table", name=label, exact=True).locator("tbody tr")
    rows.first.wait_for()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def save_report(job, directory):
    """Write the report of `job` into `directory`, and return its URL."""
    response = job.api.get(f"{job.path}/report")
    assert response.is_success, response.text
    (path := directory / "report.html").write_bytes(response.content)
    return path.as_uri()
