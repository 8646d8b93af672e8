"""The page of `profile --html`, in headless Chromium with no network."""

import html
import json
import re
import shutil
import subprocess

import pytest

from toy_models import HOSTILE_NAME, named_layers

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

LAYERS = 2000

# Uses the page as a reader would, and leaves what it saw in the title.
READER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (at) => all("#layers tbody tr:not([hidden])").map((row) => row.cells[at].textContent);
const background = () => getComputedStyle(document.body).backgroundColor;
const seen = { errors, names: column(1), backgrounds: [background()] };
for (const view of ["timeline", "roofline", "graph", "comparison"]) {
  seen[view] = all(`#${view} [data-layer]`).length;
}
seen.broken = /NaN|undefined|Infinity/.test(document.querySelector("main").innerHTML);

document.querySelector("#theme").click();
seen.backgrounds.push(background());

const slice = document.querySelector('#timeline [data-layer="0"]');
slice.dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
seen.tooltip = document.querySelector("#tooltip b").textContent;
slice.dispatchEvent(new MouseEvent("click", { bubbles: true }));
seen.selected = all(".selected").length;

for (const [type, clientX] of [["pointerdown", 200], ["pointerup", 300]]) {
  slice.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX }));
}
seen.zoomed = all("#timeline [data-layer]").length;

all("#layers th").find((heading) => heading.textContent === "Time").click();
seen.by_time = column(0).map(Number);
const search = document.querySelector("#search");
search.value = "SOFTMAX layer199";
search.dispatchEvent(new Event("input"));
seen.found = column(1);

// Stands in for the file that the button opens: the page's own profile, less its first layer.
const { profile } = JSON.parse(document.querySelector("#data").textContent);
const text = async () => JSON.stringify({ ...profile, layers: profile.layers.slice(1) });
openBaseline(profile, { text }).then(() => {
  seen.changes = all("#comparison tbody tr").map((row) => row.lastChild.textContent);
  document.title = JSON.stringify(seen);
});
</script>"""

WATCHER = '<script>const errors = []; addEventListener("error", (e) => errors.push(e.message));</script>'


def read_in_chromium(page):
    page.write_text(
        page.read_text().replace("<body>", "<body>" + WATCHER).replace("</body>", READER + "</body>")
    )
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    words = ["--headless", "--no-sandbox", "--window-size=1280,900", f"--user-data-dir={page.parent}/user"]
    done = subprocess.run(
        ["chromium", *words, *offline, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    )
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout)[1]))


@pytest.mark.slow
def test_the_page_works_with_two_profiles_of_many_layers(tmp_path, command):
    names = [HOSTILE_NAME, "<img src=x onerror=errors.push(1)>", *(f"layer{at}" for at in range(2, LAYERS))]
    words = ["profile", named_layers(tmp_path / "m.onnx", names), "--runs", 5, "--tune", "off"]
    command(*words, "--json", "old.json", cwd=tmp_path)
    command(*words, "--baseline", "old.json", "--json", "new.json", "--html", "page.html", cwd=tmp_path)
    times = [layer["time_ms"] for layer in json.loads((tmp_path / "new.json").read_text())["layers"]]

    seen = read_in_chromium(tmp_path / "page.html")
    assert (seen["errors"], seen["broken"]) == ([], False)
    assert seen["names"] == names
    assert [seen[view] for view in ["timeline", "roofline", "graph", "comparison"]] == [LAYERS] * 4
    assert len(set(seen["backgrounds"])) == 2
    assert (seen["tooltip"], seen["selected"]) == (HOSTILE_NAME, 5)
    assert 0 < seen["zoomed"] < LAYERS
    assert [times[at] for at in seen["by_time"]] == sorted(times, reverse=True)
    assert seen["changes"] == ["new"] + ["+0.0%"] * (LAYERS - 1)
    assert set(seen["found"]) == {name for name in names if name.startswith("layer199")}
