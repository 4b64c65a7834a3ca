"""JupyterLab in headless Chromium, for the tests, the benchmark and the screenshots."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_S = 60  # only a failure waits so long
HASH_SEEDS = range(32)
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-unsafe-swiftshader",  # WebGL with no graphics card
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}

COUNT_UNANSWERED = """() => {
  window.unanswered = new Set();
  kernel.anyMessage.connect((_, { direction, msg: { header, parent_header, content } }) => {
    if (direction === "send" && header.msg_type === "comm_msg") unanswered.add(header.msg_id);
    if (content.execution_state === "idle") unanswered.delete(parent_header.msg_id);
  });
}"""
AT_REST = """async () => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.offsetWidth);
  for (let calm = 0; calm < 2; ) {  // twice, since an answer may release another message
    await new Promise((resume) => setTimeout(resume, 10));
    const busy = shown(".onh-wait, .onh-plot[aria-busy=true]").length
      || shown(".onh-plot > p").some((words) => words.textContent.endsWith("…"));
    calm = busy || unanswered.size ? 0 : calm + 1;
  }
  return true;
}"""


@contextmanager
def chromium_browser(path: str):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def serving(folder: Path, *command: str):
    """Run a module that serves pages, with its settings in the folder. Yields its address."""
    for name, values in SETTINGS.items():
        path = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    for seed in HASH_SEEDS:  # it decides the order in which a widget's traits reach the page
        path = folder / "data" / "kernels" / f"hash{seed}" / "kernel.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel = {"argv": argv, "display_name": "Python", "env": {"PYTHONHASHSEED": str(seed)}}
        path.write_text(json.dumps(kernel | {"language": "python"}))
    homes = {
        "JUPYTER_DATA_DIR": "data",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "IPYTHONDIR": "ipython",
    }
    environment = os.environ | {name: str(folder / home) for name, home in homes.items()}
    with (folder / "server.log").open("wb") as log:
        command = [sys.executable, "-m", *command]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield _address(folder, server)
    finally:
        server.terminate()
        server.wait()


@contextmanager
def jupyter_lab(folder: Path, browser):
    """A `Lab` on a private server whose notebooks and settings are all in the folder."""
    options = ["--no-browser", "--ip=127.0.0.1", "--allow-root", "--expose-app-in-browser"]
    with serving(folder, "jupyterlab", *options, "--LabApp.extension_manager=readonly") as address:
        lab = Lab(browser, folder, address)
        yield lab
        lab.page.close()


def _address(folder, server):
    deadline = time.monotonic() + PATIENCE_S
    while server.poll() is None and time.monotonic() < deadline:
        log = (folder / "server.log").read_text("utf-8")
        if found := re.search(r"http://127\.0\.0\.1:\d+/\w*\?token=\w+", log):
            return found[0]
        time.sleep(0.1)
    raise RuntimeError((folder / "server.log").read_text("utf-8"))


class Lab:
    """A page the size of a small laptop's screen."""

    def __init__(self, browser, folder, address):
        page = self.page = browser.new_page(viewport={"width": 1366, "height": 768})
        self.folder, self.address = folder, address
        self.outside_requests, self.errors = [], []
        page.set_default_timeout(PATIENCE_S * 1000)
        expect.set_options(timeout=PATIENCE_S * 1000)
        page.on("requestfailed", self._note_request)  # as any to another host must
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def _note_request(self, request):
        url = urlsplit(request.url)
        forbidden = request.failure == "csp"  # by the page itself, so it never left
        if url.scheme not in ("blob", "data") and url.hostname != "127.0.0.1" and not forbidden:
            self.outside_requests.append(request.url)

    def open(self, name, *cells, hash_seed=0):
        """Open a new notebook of these cells, and wait for its kernel."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": f"hash{hash_seed}", "display_name": "Python"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        self.page.goto(self.address.replace("?", f"/tree/{name}.ipynb?reset&"))
        self.wait_for_kernel()

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
              const notebook = window.jupyterapp?.shell.currentWidget;
              const kernel = notebook?.sessionContext?.session?.kernel;
              if (kernel?.connectionStatus !== "connected") return false;
              return (window.kernel = kernel).status === "idle";
            }"""
        )
        self.page.evaluate(COUNT_UNANSWERED)

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def python(self, expression, first=""):
        """The value of an expression in the notebook's kernel, after running `first` there."""
        reply = self.page.evaluate(
            """([code, value, patience]) => new Promise((resolve, reject) => {
              kernel.requestExecute({code, silent: true, user_expressions: {value}}).done
                .then((reply) => resolve(reply.content), reject);
              setTimeout(reject, 1000 * patience, `no answer to ${code} ${value}`);
            })""",
            [first, f"__import__('json').dumps({expression}).encode().hex()", PATIENCE_S],
        )
        value = reply.get("user_expressions", {}).get("value", reply)
        assert value["status"] == "ok", "\n".join(value["traceback"])
        return json.loads(bytes.fromhex(value["data"]["text/plain"].strip("'")))

    def until(self, expression):
        """Wait for a Python expression to hold. Widgets' messages may overtake a request."""
        deadline = time.monotonic() + PATIENCE_S
        while not self.python(f"bool({expression})"):
            assert time.monotonic() < deadline, expression
            self.page.wait_for_timeout(50)

    def find(self, selector):
        return self.page.locator(f"{selector}:visible")

    def press(self, name):
        self.page.locator(".onh").get_by_role("button", name=name, exact=True).click()

    def press_tab(self, title):
        """Press a tab, whose title may also be a button's: Review has a view called Fit."""
        self.find(".onh-tabs").get_by_role("button", name=title, exact=True).click()

    def download(self, button):
        with self.page.expect_download() as caught:
            self.press(button)
        return caught.value.path().read_text("utf-8-sig")

    def run(self, code):
        self.python("0", first=code)

    def drawn(self, plot, script="true"):
        """Wait until `script` is true of a plot, and return it.

        It may use `traces` (by name, and by position), `layout` and `graph`.
        """
        return self.page.wait_for_function(
            f"""() => {{
              const graph = [...document.querySelectorAll(".onh-{plot}[aria-busy=false] > div")]
                .find((each) => each.offsetWidth && each._fullData);
              if (!graph) return false;
              const traces = [...graph._fullData], layout = graph._fullLayout;
              for (const trace of graph._fullData) traces[trace.name] ??= trace;
              return {script};
            }}"""
        ).json_value()

    def click_at(self, plot, x, y, axes="", count=1):
        """Click a plot at a position in the units of its axes."""
        self.settled()  # plotly clicks what it hovers on, and a redraw forgets the hover
        self.find(f".onh-{plot}").scroll_into_view_if_needed()
        place = self.drawn(
            plot,
            f"""(({{left, top}}, x, y) => [
                left + x._offset + x.d2p({json.dumps(x)}),
                top + y._offset + y.d2p({json.dumps(y)}),
              ])(graph.getBoundingClientRect(), layout.xaxis{axes}, layout.yaxis{axes})""",
        )
        self.page.mouse.move(*place)
        self.page.locator(f".onh-{plot} .hovertext").first.wait_for(state="attached")
        self.page.mouse.click(*place, click_count=count)
        self.page.mouse.move(0, 0)

    def lasso(self, plot, left, right, low=0.02, high=0.98):
        """Drag round a box, given in shares of the axes. Return its limits in their units."""
        self.settled()
        self.find(f".onh-{plot}").scroll_into_view_if_needed()
        box = self.find(f".onh-{plot} .nsewdrag").bounding_box()
        ranges = self.drawn(plot, "[layout.xaxis.range, layout.yaxis.range]")
        for corner, (x, y) in enumerate([(left, low), (right, low), (right, high), (left, high)]):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"])
            if not corner:
                self.page.mouse.down()
        self.page.mouse.up()
        shares = [(left, right), (low, high)]
        return [
            [a + (b - a) * s for s in ends] for (a, b), ends in zip(ranges, shares, strict=True)
        ]

    def slider(self, name):
        return self.find(".widget-hslider").filter(has_text=name)

    def number(self, slider):
        """The box beside a slider."""
        return self.slider(slider).locator("..").locator("input").first

    def enter(self, box, text):
        box.fill(text)
        box.press("Enter")

    def drag(self, name, share, steps=3):
        """Drag a slider to a share of its length."""
        slider = self.slider(name)
        slider.get_by_role("slider").hover()
        box = slider.locator(".noUi-base").bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + share * box["width"], box["y"], steps=steps)
        self.page.mouse.up()

    def read(self, slider):
        """The number that a slider shows, once all is at rest."""
        self.settled()
        return float(self.number(slider).input_value().split()[0])

    def choose(self, menu, label):
        self.find(".widget-dropdown").filter(has_text=menu).locator("select").select_option(
            label=label
        )

    def settled(self):
        """Wait until the kernel has answered, and no view waits or is being drawn."""
        self.page.wait_for_function(AT_REST)
