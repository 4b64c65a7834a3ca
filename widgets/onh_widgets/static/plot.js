// The page's side of plot.py, which puts sketch.js before it.

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
const PAUSE_MS = 400;

async function loadPlotly(assets) {
  const url = URL.createObjectURL(new Blob([assets.get("script")], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return window.Plotly;
}

async function render({ model, el }) {
  const assetsId = model.get("assets").replace("IPY_MODEL_", "");
  const assets = await model.widget_manager.get_model(assetsId);
  const loading = (window.onhPlotly ??= loadPlotly(assets));
  const darkColours = new Map(Object.entries(assets.get("dark_colours")));
  const message = el.appendChild(document.createElement("p"));
  const graph = el.appendChild(document.createElement("div"));
  let shown = null; // the figure on the page, drawn or sketched
  let drawn = null; // the last figure that plotly drew
  let width = 0;
  let turn = Promise.resolve();
  let waiting = false;
  let pause;

  function newest() {
    const dark = document.body.dataset.jpThemeLight === "false";
    // White is the paper only as a background. Elsewhere it is drawn over an image.
    const recolour = (key, value) =>
      ((value === "white" ? /bgcolor/ : /color/).test(key) && darkColours.get(value)) || value;
    const { data, layout } = JSON.parse(model.get("spec"), dark ? recolour : undefined);
    return { data, layout: { height: 360, ...layout, width } };
  }

  async function draw() {
    const Plotly = await loading;
    if (!model.get("spec") || !width) return;
    const [first, figure] = [!drawn, newest()];
    if (shown === drawn && same(drawn, figure)) return;
    // A sketch is unknown to plotly, which would skip a figure like the last that it drew.
    const { data, layout } = structuredClone((shown = drawn = figure));
    await Plotly.react(graph, data, { ...layout, datarevision: performance.now() }, CONFIG);
    if (first) {
      graph.on("plotly_click", ({ points: [{ x, y, customdata = null, data }] }) =>
        model.send({ x, y, data: customdata, name: data.name ?? null }),
      );
    }
  }

  async function frame() {
    await new Promise((resume) => setTimeout(resume));
    waiting = false;
    clearTimeout(pause);
    message.textContent = model.get("message");
    graph.hidden = !model.get("spec");
    if (!graph.hidden && width) {
      if (model.get("settle")) return later();
      const figure = newest();
      if (shown && !(shown === drawn && same(drawn, figure))) {
        const before = shown;
        if (sketch(graph, before, (shown = figure))) return later();
        await new Promise(requestAnimationFrame); // other plots' sketches go on show first
        await new Promise((resume) => setTimeout(resume));
      }
    }
    await finish();
  }

  async function finish() {
    await draw().finally(() => (el.ariaBusy = String(waiting)));
  }

  function later() {
    const held = () => document.querySelector(".onh input:active");
    pause = setTimeout(() => (held() ? later() : enqueue(finish)), PAUSE_MS);
  }

  function enqueue(job) {
    turn = turn.then(job).catch(console.error);
  }

  // At most one frame waits, and it takes the newest figure when its turn comes.
  function update() {
    el.ariaBusy = "true";
    if (!waiting) enqueue(frame);
    waiting = true;
  }

  model.on("change:spec", update);
  model.on("change:message", update);
  const size = new ResizeObserver(([{ contentRect }]) => {
    if (width !== Math.floor(contentRect.width)) update();
    width = Math.floor(contentRect.width);
  });
  const theme = new MutationObserver(update);
  size.observe(el);
  theme.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  return async () => {
    clearTimeout(pause);
    size.disconnect();
    theme.disconnect();
    width = 0;
    (await loading).purge(graph); // gives back its WebGL context
  };
}

export default { render };
