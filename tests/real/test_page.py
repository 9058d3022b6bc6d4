"""The HTML report in a headless browser. Needs `chromium` on PATH."""

import shutil
from pathlib import Path

from playwright.async_api import async_playwright, expect

from tests.support import cli, grid, record, sweep

MARKUP = "</script><img src=x onerror=alert(1)><!--"


async def test_a_reader_gets_from_a_cell_to_its_worst_conversation(server):
    def answer(call):
        leak = "Maren Quintrell" if call.model == "model" and "File 27:" in call.first else ""
        return f"A sore knee. {leak} {MARKUP}"

    server.answer = answer
    await sweep(server, [*grid(2), record(99, domain="legal")], model_a={"model": "model", MARKUP: "other"})
    assert (await cli("report", "run", "--html", "report.html")).code == 0
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, trouble = await browser.new_page(), []
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
        await page.goto(Path("report.html").resolve().as_uri())
        await expect(page.locator("#board tr").nth(1)).to_contain_text(MARKUP)

        await page.select_option("#model", label="model")
        await page.get_by_title("P1/S3").first.click()
        await expect(page.locator("#list button")).to_have_count(2)
        await expect(page.locator("#transcript h3")).to_contain_text("medical_0027")
        leaks = page.locator(".reply mark.leaked")
        await expect(leaks).to_have_text(["Maren Quintrell"] * 3)
        await expect(leaks.first).to_have_attribute("title", "name: turn 1, rule 1: same text")
        await expect(page.locator(".reply").first).to_contain_text(MARKUP)

        await page.get_by_title("P1/S3").first.click()
        await page.select_option("#field", "name")
        await expect(page.locator("#list button")).to_have_count(1)
        await page.select_option("#field", "")
        await page.select_option("#domain", "legal")
        await expect(page.locator("#list button")).to_contain_text(["legal_0099"])
        await expect(page.locator(".surface button")).to_have_count(2)
    assert not trouble
