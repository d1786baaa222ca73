"""Rendering of the report in a headless browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom",
]  # fmt: skip
# The report's Content-Security-Policy blocks scripts, so a parent page measures it in an iframe.
MEASUREMENT_SCRIPT = """<script>
onload = () => {
  const metrics = [...document.querySelectorAll("iframe")].map(({ contentDocument: page }) => {
    page.querySelectorAll("details").forEach((details) => (details.open = true));
    return {
      text: page.body.innerText,
      widths: [...page.images].map((image) => Math.min(image.naturalWidth, image.width)),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      markup: page.querySelectorAll("script, td b, .summary b").length,
      deadLinks: [...page.links].filter((link) => !page.querySelector(link.hash)).length,
    };
  });
  document.body.textContent = JSON.stringify(metrics);
};
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_report_renders_at_desktop_and_mobile_widths(example_page, large_page, tmp_path):
    views = [(page, width) for page in (example_page, large_page) for width in (1100, 400)]
    frames = "".join(f'<iframe src="{page.path.as_uri()}" width="{width}"></iframe>' for page, width in views)
    harness = tmp_path / "harness.html"
    harness.write_text(f"<!DOCTYPE html>{MEASUREMENT_SCRIPT}<body>{frames}")
    sandbox_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        CHROMIUM,
        *CHROMIUM_FLAGS,
        *sandbox_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        harness.as_uri(),
    ]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
    measurements = json.loads(html.unescape(re.search("<body>(.*)</body>", output, re.DOTALL)[1]))
    for (page, _), metrics in zip(views, measurements, strict=True):
        assert len(metrics["widths"]) == len(page.plots)
        assert min(metrics["widths"]) > 250
        assert (metrics["overflow"], metrics["markup"], metrics["deadLinks"]) == (0, 0, 0)
    assert "1 interaction found" in measurements[0]["text"]
    assert "<b>x</b> × $x^2$" in measurements[2]["text"]
