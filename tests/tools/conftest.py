import json
import os
import shutil
from contextlib import ExitStack

import pytest
from mcap.writer import CompressionType, Writer

from railloop.runtime.core.log import layout
from railloop.runtime.core.log_reader import Log

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True},
}


@pytest.fixture(scope="module")
def browser():
    """Debian's Chromium, headless."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Open an address on a "desktop" or "phone". A console error or an outside request fails the test."""
    troubles = []
    with ExitStack() as stack:

        def open_page(address, screen="desktop"):
            page = stack.enter_context(browser.new_context(**SCREENS[screen])).new_page()
            own = (
                "data:",
                "blob:",
                address if address.startswith("file:") else "/".join(address.split("/")[:3]) + "/",
            )
            page.set_default_timeout(120_000)
            page.on("console", lambda message: message.type == "error" and page.troubles.append(message.text))
            page.on("pageerror", lambda error: page.troubles.append(error.stack))
            page.on(
                "request", lambda request: request.url.startswith(own) or page.troubles.append(request.url)
            )
            page.troubles = troubles  # a test that expects one takes it out
            page.goto(address)
            return page

        yield open_page
    assert troubles == []


@pytest.fixture(scope="session")
def forge():
    """Write a log like another, with other ticks, events or header values."""

    def write(like, path, ticks=None, events=(), summary=(), **header):
        log = Log(like)
        header = log.header | header
        ticks = log.table(header["columns"]) if ticks is None else ticks
        with path.open("wb") as file:
            writer = Writer(file, compression=CompressionType.NONE)
            writer.start()
            writer.add_metadata(layout.HEADER_RECORD, {key: json.dumps(each) for key, each in header.items()})
            tick, event = (
                writer.register_channel(topic, "", 0) for topic in (layout.TICK_TOPIC, layout.EVENT_TOPIC)
            )
            due = {}
            for each in events:
                due.setdefault(round(each["time_s"] * 100), []).append(json.dumps(each).encode())
            for row in ticks:
                for text in due.get(round(row[0] * 100), ()):
                    writer.add_message(event, 0, text, 0)
                writer.add_message(tick, 0, layout.CDR_LITTLE_ENDIAN + row.tobytes(), 0)
            stored = log.summary | {"ticks": len(ticks), **dict(summary)}
            writer.add_metadata(layout.SUMMARY_RECORD, {"json": json.dumps(stored)})
            writer.finish()
        return path

    return write
