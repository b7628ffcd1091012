"""The page that `ab --html` writes, as a real browser shows it."""

import json
import math
import os
import random
import re
import shlex
import shutil

import pytest
from browser import CHROMIUM, Browser
from driver import EXAMPLE, ROOT, tarn

pytestmark = pytest.mark.slow

TRACE = ROOT / "tests/data/trace-v1.csv"
MIB = 2**20
PHONE, DESKTOP = 360, 1280
SECTIONS = ["Results", "Samples and ratios", "Latency distributions", "Memory over time", "Blocks by address and time"]

# Each name's bytes, and how the page must show them. A file's name has no slash, so the end tags span folders.
HOSTILE = {
    b"</title></style><script>alert(1)</script>": "</title></style><script>alert(1)</script>",
    b'"><img src=x onerror=alert(1)>&amp;{}<!--': '"><img src=x onerror=alert(1)>&amp;{}<!--',
    "\x1b[2J\u202eevil\u2066".encode() + b"\xff": "\\x1b[2J\\u202eevil\\u2066\ufffd",
    b"W" * 200: "W" * 200,
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs chromium-headless-shell")
    with Browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def compare(folder, *flags):
    """The page, and the same comparison's JSON."""
    result = tarn("ab", *flags, "--html", folder / "ab.html", "--json")
    assert result.returncode == 0, result.stderr
    return folder / "ab.html", json.loads(result.stdout)


def stand_in(path, seconds, details=None):
    """The flags of an arm whose build of tarn reports these times in turn, and always these details."""
    counts = ["calls", "upstream_calls", "peak_bytes", "peak_reserved_bytes", "peak_rss_bytes", "page_faults"]
    for i, time in enumerate(seconds):
        sample = {"seconds": time, "hash": 1, "counts": dict.fromkeys(counts, MIB)}
        path.with_suffix(f".{i}").write_text("\n" + json.dumps(sample | ({"details": details} if details else {})))
    path.write_text(f'#!/bin/sh\necho >>"$0.runs"\nexec cat "$0.$(($(wc -l <"$0.runs") % {len(seconds)}))"\n')
    path.chmod(0o755)
    return ["--arm", f"--binary {shlex.quote(str(path))}"]


def measurements(latencies, rss, is_on_gpu=False):
    """`rss` has a figure in MiB for each hundredth of a second. The map of blocks is noise, which is the worst case."""
    generator = random.Random(1)
    memory = [{"rss_bytes": int(r * MIB), "live_bytes": int(r * MIB / 4), "held_bytes": int(r * MIB / 2)} for r in rss]
    if is_on_gpu:
        for footprint in memory:
            del footprint["held_bytes"]
    raster = {"bytes": MIB, "rows": ["".join(generator.choices("01234", k=160)) for _ in range(48)]}
    return {
        "first_token_seconds": latencies[-3:],
        "token_seconds": latencies,
        "profile": {"timeline": [{"seconds": i / 100, "memory": m} for i, m in enumerate(memory)], "phases": []},
        "block_map": {"seconds": 1, "pools": [raster, raster]},
    } | dict.fromkeys(["peak", "idle", "trimmed"], memory[-1])


@pytest.fixture(scope="module")
def served(model, tmp_path_factory):
    flags = ["-m", model, "-t", 1, "--workload", "serve", "--requests", 6, "--allocator", "malloc,arena,bfc", "-r", 2]
    return compare(tmp_path_factory.mktemp("served"), *flags)


@pytest.fixture(scope="module")
def replayed_once(tmp_path_factory):
    return compare(tmp_path_factory.mktemp("replayed"), "--replay", TRACE, "--allocator", "malloc,caching", "-r", 1)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return compare(tmp_path_factory.mktemp("alone"), "--replay", TRACE, "--allocator", "malloc", "-r", 2)


@pytest.fixture(scope="module")
def crowded(model, tmp_path_factory):
    """Twelve arms, far apart: a failed one, an older build, one on a GPU, and latencies of zero."""
    folder, generator = tmp_path_factory.mktemp("crowded"), random.Random(2)
    arms = ["--arm", "--binary /bin/false"]
    for i in range(10):
        latencies = [0] * 50 + [round(generator.lognormvariate(-4, 1 + i / 10), 7) for _ in range(5000)]
        details = measurements(latencies, [generator.uniform(100, 9000) for _ in range(400)], is_on_gpu=i == 3)
        arms += stand_in(folder / f"build{i}", [2**i, 1000 / 3**i], details)
    arms += stand_in(folder / "older", [1, 2])
    return compare(folder, "-m", model, "-r", 2, *arms)


@pytest.fixture(scope="module")
def hostile(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    arms = []
    for name in HOSTILE:
        plugin = folder / os.fsdecode(name + b".so")
        plugin.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(EXAMPLE.removeprefix("plugin:"), plugin)
        arms += ["--arm", os.fsencode(f"--allocator 'plugin:{plugin}'")]
    copy = shutil.copy(model, folder / "<" / "title><" / "style><b>\u202e.gguf")
    return compare(folder, "-m", copy, "-t", 1, "-n", 3, "-r", 2, *arms)


def texts(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")


# Each element that has text of its own. An SVG's text lies on the page, or on its letter's circle.
TEXTS = """[...document.querySelectorAll("body *")]
  .filter(e => [...e.childNodes].some(n => n.nodeType == Node.TEXT_NODE && n.data.trim()))
  .map(e => {
    const style = getComputedStyle(e), circle = e.closest(".pin")?.querySelector("circle");
    let under = e;
    while (getComputedStyle(under).backgroundColor == "rgba(0, 0, 0, 0)") under = under.parentElement;
    const {left, right, top, bottom} = e.getBoundingClientRect();
    return {
      text: e.textContent, left, right, top, bottom, scrolls: !!e.closest(".table"),
      is_label: e.tagName == "text" && !circle,
      size: parseFloat(style.fontSize) * (e.getScreenCTM?.().a ?? 1),
      colour: e.tagName == "text" ? style.fill : style.color,
      background: circle ? getComputedStyle(circle).fill : getComputedStyle(under).backgroundColor,
    };
  })"""


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it."""
    channels = [int(number) / 255 for number in re.fullmatch(r"rgb\((\d+), (\d+), (\d+)\)", colour).groups()]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


@pytest.mark.parametrize("name", ["served", "replayed_once", "alone", "crowded", "hostile"])
def test_a_page_is_small_self_contained_and_legible(browser, request, name):
    page, _ = request.getfixturevalue(name)
    assert page.stat().st_size < 500_000
    assert not re.search(r"\b(nan|inf)\b", page.read_text())
    for width, scheme in [(PHONE, "dark"), (DESKTOP, "light")]:
        browser.open(page, width, scheme=scheme)
        assert (browser.console(), browser.requests()) == ([], [page.resolve().as_uri()])
        assert browser.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [width, width]
        background = luminance(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert background < 0.05 if scheme == "dark" else background > 0.9
        for text in browser.evaluate(TEXTS):
            darker, lighter = sorted([luminance(text["colour"]), luminance(text["background"])])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, text
            assert text["size"] >= 11, text
            assert text["scrolls"] or 0 <= text["left"] <= text["right"] <= width, text


def test_the_labels_of_axes_keep_apart_on_a_phone(browser, crowded):
    browser.open(crowded[0], PHONE)
    labels = [text for text in browser.evaluate(TEXTS) if text["is_label"]]
    assert len(labels) > 100
    assert [(a, b) for i, a in enumerate(labels) for b in labels[:i] if overlap(a, b)] == []


def test_the_recommendation_comes_first_and_then_the_setup(browser, served):
    page, result = served
    browser.open(page, PHONE)
    first, second = texts(browser, "main > :not(h1)")[:2]
    assert result["conclusion"].startswith(texts(browser, ".conclusion")[0])
    assert first.startswith(texts(browser, ".conclusion")[0])
    assert "--allocator malloc,arena,bfc" in second
    assert tarn("--version").stdout.decode().split()[1] in second
    assert texts(browser, "h2") == SECTIONS
    assert texts(browser, "section:last-of-type figcaption") == ["Barena", "Cbfc"]
    assert browser.evaluate("[...document.querySelectorAll('.raster')].map(e => e.getBBox().width > 0)") == [True] * 4


def test_what_was_not_measured_is_left_out(browser, replayed_once, crowded):
    browser.open(replayed_once[0])
    assert texts(browser, "h2") == [section for section in SECTIONS if "Latency" not in section]

    browser.open(crowded[0])
    assert "exited with status 1" in texts(browser, ".failure")[0]
    assert texts(browser, "tbody bdi")[:2] == ["--binary …/false", "--binary …/build0"]
    assert texts(browser, "[aria-label^='RSS over time'] .pin") == list("BCDEFGHIJK")
    assert [caption[0] for caption in texts(browser, ".small figcaption") if "n/a" in caption] == ["E"]


def test_names_stay_text(browser, hostile):
    browser.open(hostile[0])
    assert texts(browser, "script, img, b:not(.badge)") == []
    assert "<b>\\u202e.gguf" in browser.evaluate("document.title")
    command, *names = texts(browser, "code")
    for shown, name in zip(HOSTILE.values(), names, strict=True):
        assert shown in name
    assert "<script>alert(1)</script>" in command
    assert not set(browser.evaluate("document.documentElement.textContent")) & set("\x1b\u202e\u2066")


class Chart:
    """Reads values off a chart as a person would: from where its marks are among the labels of its ticks."""

    def __init__(self, browser, description):
        self.browser, self.svg = browser, f"""document.querySelector('[aria-label^="{description}"]')"""
        lines = browser.evaluate(f"""[...{self.svg}.querySelectorAll("line")].map(
            line => [line.nextSibling.textContent, line.getBoundingClientRect().toJSON()])""")
        self.x_ticks = [(box["x"], float(label)) for label, box in lines if label and box["width"] < box["height"]]
        self.y_ticks = [(box["y"], float(label)) for label, box in lines if box["width"] > box["height"]]
        self.titles = browser.evaluate(f"{self.svg}.textContent")

    def paths(self, selector):
        """Each one's corners on the screen."""
        found = self.browser.evaluate(f"""[...{self.svg}.querySelectorAll("{selector}")].map(path => {{
            const {{a, d, e, f}} = path.getScreenCTM();
            return [path.getAttribute("d"), a, d, e, f];
        }})""")
        return [[(a * x + e, d * y + f) for x, y in self.corners(path)] for path, a, d, e, f in found]

    @staticmethod
    def corners(path):
        x = y = 0
        for command, first, second in re.findall(r"([MLHV])(\d+)(?: (\d+))?", path):
            x, y = {"H": (first, y), "V": (x, first)}.get(command, (first, second))
            yield int(x), int(y)

    def value(self, ticks, position):
        (start, low), (end, high) = ticks[0], ticks[-1]
        share = (position - start) / (end - start)
        return low * (high / low) ** share if "log scale" in self.titles else low + share * (high - low)

    def xs(self, selector):
        return [sorted(self.value(self.x_ticks, x) for x, _ in path) for path in self.paths(selector)]

    def level(self, path, x):
        return self.value(self.y_ticks, [y for at, y in path if at <= x][-1])


def test_the_marks_are_where_the_figures_say(browser, model, tmp_path):
    times = [[10, 11, 12, 13, 14], [21, 20, 25, 23, 29]]
    steady = [0.01] * 1000
    stalling = [0.005] * 800 + [0.02] * 170 + [0.1] * 29 + [0.7]
    arms = stand_in(tmp_path / "a", times[0], measurements(steady, [100] * 150 + [300] * 250))
    arms += stand_in(tmp_path / "b", times[1], measurements(stalling, [500] * 250 + [200] * 150))
    page, result = compare(tmp_path, "-m", model, "-r", 5, *arms)
    browser.open(page)

    def near(values):
        return pytest.approx(values, rel=0.01)

    assert Chart(browser, "Samples of time").xs(".sample") == [near(sorted(arm)) for arm in times]
    ratios = Chart(browser, "Confidence intervals of the ratios of time")
    assert ratios.xs(".interval") == [near(result["arms"][1]["ratio_interval"])]
    assert ratios.xs(".estimate") == [near([1]), near([result["arms"][1]["ratio"]])]

    latency = Chart(browser, "Between tokens")
    assert "(ms)" in latency.titles
    places = {percentile: x for x, percentile in latency.x_ticks}
    levels = [
        [latency.level(path, x) for x in (places[50], places[90], places[99], math.inf)]
        for path in latency.paths(".line")
    ]
    assert levels == [near([10] * 4), near([5, 20, 100, 700])]

    rss = Chart(browser, "RSS over time")
    assert "(MiB)" in rss.titles
    places = {seconds: x for x, seconds in Chart(browser, "Live bytes").x_ticks}
    levels = [[rss.level(path, places[seconds]) for seconds in (1, 2, 3)] for path in rss.paths(".line")]
    assert levels == [near([100, 300, 300]), near([500, 500, 200])]
