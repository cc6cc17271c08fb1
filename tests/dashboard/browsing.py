"""What a user does in the dashboard."""

import random
from urllib.parse import urlencode

from playwright.sync_api import expect

DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 360, "height": 740}


def points(count=300):
    draw = random.Random(0).random
    return [{"width": draw(), "depth": 5 * draw() + 9 * (draw() < 0.5)} for _ in range(count)]


def open_model(page, service, name):
    page.goto(f"{service.url}/#{urlencode({'model': name})}")
    expect(page.locator("article h1")).to_have_text(name)


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title, exact=True))


def poll_now(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def box(page, name):
    return page.locator(".trial").get_by_label(name, exact=True)


def try_out(page, values):
    for name, value in values.items():
        box(page, name).fill(value)
    page.locator(".trial button").press("Enter")
    return page.locator(".result")


def traces(chart):
    """What Plotly has drawn in this panel, by name."""
    expect(chart.locator(".scatterlayer .trace").first).to_be_attached()
    return {trace["name"]: trace for trace in chart.locator(".chart").evaluate("plot => plot.data")}
