"""The probability bands, measured as the browser draws them."""

import io
import math
from itertools import combinations

import pytest
from PIL import Image, ImageCms

SIGHTS = ("none", "protanopia", "deuteranopia", "tritanopia")
# A distance in CIELAB. About 2 is the least that can be seen.
CLEARLY_APART = 10
WCAG_AA_CONTRAST = 4.5


def drawn_colours(page):
    """Each band's colour, as sRGB."""
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    boxes = [entry.bounding_box() for entry in page.locator("#legend li").all()]
    return [image.getpixel((box["x"] + 3, box["y"] + box["height"] / 2)) for box in boxes]


def lab(colour):
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    transform = ImageCms.buildTransform(*profiles, "RGB", "LAB")
    lightness, a, b = ImageCms.applyTransform(Image.new("RGB", (1, 1), colour), transform).getpixel(
        (0, 0)
    )
    return lightness * 100 / 255, a, b


def contrast(*colours):
    darker, lighter = sorted(((lab(colour)[0] + 16) / 116) ** 3 for colour in colours)
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_bands_stay_apart_for_the_colour_blind_and_text_on_them_is_legible(visit, scripted, scheme):
    page = visit(scripted, color_scheme=scheme).page
    ink = page.evaluate("getComputedStyle(document.body).color.match(/\\d+/g).map(Number)")
    assert min(contrast(band, tuple(ink)) for band in drawn_colours(page)) >= WCAG_AA_CONTRAST
    devtools = page.context.new_cdp_session(page)
    seen = set()
    for sight in SIGHTS:
        devtools.send("Emulation.setEmulatedVisionDeficiency", {"type": sight})
        bands = drawn_colours(page)
        seen.add(tuple(bands))
        distances = [math.dist(lab(a), lab(b)) for a, b in combinations(bands, 2)]
        assert min(distances) >= CLEARLY_APART, (sight, bands)
    assert len(seen) == len(SIGHTS)
