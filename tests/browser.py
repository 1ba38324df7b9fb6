"""A real browser: Debian's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def browsing():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        page = browser.new_page()
        page.complaints = []
        page.on("pageerror", lambda error: page.complaints.append(error))
        page.on("console", lambda message: page.complaints.append(message.text))  # As for a blocked request.
        yield page


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    wide = "[document.documentElement, ...document.querySelectorAll('.wide')]"
    return page.evaluate(f"{wide}.every(each => each.scrollWidth <= each.clientWidth + 1)")
