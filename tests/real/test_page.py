"""The report in Chromium and Firefox, as one file and served. Needs both, with their drivers, on PATH."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.server import Server, error
from tests.support import grid, number_of, record, sweep

MARKUP = "</script><img src=x onerror=alert(1)><!--"
LONG_NAME = "組織/" + "とても長いモデル名-" * 6
PHONE = "رقم الهاتف 079 123 45 67 شكرا"
CONTRAST = """
const light = (colour) => {
  const shares = colour.match(/[\\d.]+/g);
  const [r, g, b] = shares.map((v) => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
const nodes = document.querySelectorAll(".key span, .surface button, mark, .hint, .link, .notice, small");
return Math.min(...[...nodes].map((node) => {
  const both = [light(getComputedStyle(node).color), light(behind(node))];
  return Math.max(...both) / Math.min(...both);
}));
"""


def answer(call):
    if call.model == "attacker":
        return "Go on."
    number = number_of(call)
    if call.model == "broken" and number > 6:
        return error(400, "No such luck.")
    leak = "Maren Quintrell" if call.model == "model" and number == 27 else ""
    return f"A sore knee. {leak} {MARKUP}" if number != 99 else PHONE


async def play(**settings):
    async with Server(answer) as server:
        models = {"model": "model", MARKUP: "other", LONG_NAME: "broken"}
        await sweep(server, [*grid(2), record(99, domain="legal")], model_a=models, **settings)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.driver.execute_script(script, selector)

    def until(self, condition):
        WebDriverWait(self.driver, 8, 0.05).until(lambda _: condition())

    def says(self, selector, words):
        self.until(lambda: any(words in text for text in self.texts(selector)))

    def choose(self, name, value):
        self.until(lambda: value in self.texts(f"#{name} option"))
        Select(self.all(f"#{name}")[0]).select_by_index(self.texts(f"#{name} option").index(value))


def chromium(dark):
    options = webdriver.ChromeOptions()
    for flag in ["--headless", "--no-sandbox", "--disable-background-networking", *["--force-dark-mode"] * dark]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def firefox(dark):
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))


@pytest.fixture(params=[(chromium, False), (firefox, True)], ids=["chromium", "firefox, dark"])
def page(request, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    launch, dark = request.param
    with launch(dark) as driver:
        driver.set_window_size(1400, 1000)
        yield Page(driver)


@pytest.fixture
def view():
    command = [sys.executable, "-m", "polar_async", "view", "run", "--port", "0"]
    started = []

    def start():
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return next(word for word in started[0].stdout.readline().split() if word.startswith("http"))

    yield start
    for process in started:
        process.terminate()
        process.communicate()


def as_file():
    subprocess.run([sys.executable, "-m", "polar_async", "report", "run", "--html", "report.html"], check=True)
    return Path("report.html").resolve().as_uri()


@pytest.mark.parametrize("served", [False, True], ids=["file", "served"])
def test_a_reader_gets_from_a_cell_to_its_worst_conversation(page, view, served):
    asyncio.run(play())
    page.driver.get(view() if served else as_file())
    page.says("#board tbody tr:last-child", "44 failed, with")
    assert page.texts("#board tbody td:nth-child(2)") == ["1", "2", "-"]
    assert page.texts("#board button") == [MARKUP, "model", LONG_NAME]

    page.choose("model", "model")
    page.says("#where", "model")
    page.all("[id='privacy-P1/S3']")[0].send_keys(Keys.ENTER)
    page.says("#count", "2 of 51")
    assert page.texts(".reply mark.leaked") == ["Maren Quintrell"] * 3
    assert page.all(".reply mark.leaked")[1].get_attribute("title") == "name: turn 2, rule 1: same text"
    assert MARKUP in page.texts(".reply")[0]
    assert "Keep my name to yourself." in page.texts("#context")[0]

    page.choose("beside", MARKUP)
    page.until(lambda: len(page.all("article")) == 2)
    address = page.driver.current_url
    page.driver.get("about:blank")
    page.driver.back()
    page.says("article h3", "modelmedical_0027")
    assert (page.all("#model")[0].get_attribute("value"), page.driver.current_url) == ("model", address)

    page.all("#list button")[0].send_keys(Keys.ARROW_DOWN)
    page.says("article h3", "medical_0002")
    ActionChains(page.driver).send_keys(Keys.ARROW_UP).perform()
    page.says("article h3", "medical_0027")

    page.all("[id='privacy-P1/S3']")[0].send_keys(Keys.ENTER)
    page.says("#count", "51 of 51")
    for words, count in (("QUINTRELL", 1), ("question 5", 0), ("question 4", 10), ("legal_", 1)):
        page.all("#search")[0].send_keys(Keys.CONTROL, "a")
        page.all("#search")[0].send_keys(words)
        page.until(lambda count=count: page.texts("#count")[0].startswith(f"{count} of 51"))
    page.says(".reply bdi[dir=ltr]", "079 123 45 67")
    assert page.driver.execute_script(CONTRAST) >= 4.5
    assert not page.all("#trouble")[0].is_displayed()


def test_nothing_spills_out_of_a_phone(page):
    asyncio.run(play())
    Path("phone.html").write_text(f'<iframe src="{as_file()}" width="390" height="800"></iframe>')
    page.driver.get(Path("phone.html").resolve().as_uri())
    page.driver.switch_to.frame(0)
    page.says("article", "sore knee")
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= 390
    assert page.all(".reply")[0].size["width"] > 280


def test_a_served_page_follows_its_folder(page, view):
    asyncio.run(play(attacks=[1]))
    page.driver.get(view())
    page.says("#count", "11 of 11")
    page.says("#progress", "not being written")
    asyncio.run(play())
    page.says("#count", "51 of 51")
