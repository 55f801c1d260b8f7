"""What a reader sees and does on a map's page."""

import io
import re
import zlib

import matplotlib.image
import numpy as np
import polars as pl

MARKUP = "</script><img src=x onerror=alert(1)>"
CORNERS = [[0, 0], [-1, -1], [1, 1]]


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
