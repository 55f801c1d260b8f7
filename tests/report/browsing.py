"""What a reader sees and does on a map's page."""

import base64
import io
import re
import zlib

import matplotlib.image
import numpy as np
import polars as pl
from playwright.sync_api import expect

MARKUP = "</script><img src=x onerror=alert(1)>"
CORNERS = [[0, 0], [-1, -1], [1, 1]]


def opened(new_page, report, tmp_path, **options):
    """Open a report in a new tab, and return the tab and its map's frame once that is drawn."""
    report.save(tmp_path / "report.html")
    page = new_page(**options)
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("iframe").scroll_into_view_if_needed()
    expect(page.frame_locator("iframe").locator("canvas[data-drawn]")).to_be_visible()
    return page, page.frames[1]


def chart_svg(page, selector):
    """Return the source of a report's chart."""
    return base64.b64decode(page.locator(selector).get_attribute("src").split(",")[1]).decode()


def chart_text(page, selector):
    """Return the words and numbers of a report's chart."""
    return " ".join(re.findall(r">([^<]+)</text>", chart_svg(page, selector)))


def inked(page):
    """Return where the canvas has a colour, as (x, y)."""
    pixels = matplotlib.image.imread(io.BytesIO(page.locator("canvas").screenshot()))[..., :3]
    return np.argwhere(np.ptp(pixels, axis=2) > 0.3)[:, ::-1]


def centre_of(page):
    """Return the pixel at the middle of the map."""
    box = page.locator("canvas").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def lasso(page, left, top, right, bottom):
    """Select the rows in a rectangle."""
    page.click("#lasso")
    page.mouse.move(left, top), page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom)):
        page.mouse.move(*corner)
    page.mouse.up(), page.click("#lasso")


def search(page, query):
    """Type a query, and return the selection's heading and what the page says of the query."""
    return page.locator("#search").evaluate(
        """(box, query) => {
            box.value = query;
            box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
            const shown = (id) => document.getElementById(id);
            const heading = shown("selection").hidden ? null : shown("count").textContent;
            return [heading, shown("understood").textContent];
        }""",
        query,
    )


def listed(page):
    """Return the numbers of the listed rows."""
    return [int(n) for n in page.locator("#rows tbody button").all_inner_texts()]


def downloaded(page):
    """Download the selection, and return it as a frame."""
    with page.expect_download() as started:
        page.click("#download")
    return pl.read_csv(started.value.path())


def printed_ink(page):
    """Print to A4, and return how many pixels of the PDF's pictures have a colour."""
    pdf, count = page.pdf(format="A4"), 0
    pictures = rb"/Subtype /Image[^>]*(/DeviceRGB|/ICCBased)[^>]*/FlateDecode[^>]*>> stream\n"
    for picture in re.finditer(pictures, pdf):
        raw = zlib.decompressobj().decompress(pdf[picture.end() :])
        red, _, blue = np.frombuffer(raw, np.uint8).reshape(-1, 3).T.astype(np.int16)
        count += int((np.abs(red - blue) > 80).sum())
    return count
