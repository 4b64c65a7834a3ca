// The page's side of plot.py, which puts library.js and sketch.js before it.

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
const PAUSE_MS = 400;
const HOVER_MS = 150; // a dot that the mouse only passes over is not opened
const DOUBLE_CLICK_MS = 300; // as in plotly

// A colour's counterpart in the dark theme. A faint band needs more ink there.
function darkened(colours, key, value) {
  // White is the paper only as a background. Elsewhere it is drawn over an image.
  if (!(value === "white" ? /bgcolor/ : /color/).test(key) || typeof value !== "string") return value;
  const parts = value.match(/^rgba\((\d+),(\d+),(\d+),([\d.]+)\)$/)?.slice(1).map(Number);
  if (!parts) return colours.get(value.toLowerCase()) ?? value;
  const hex = (byte) => Math.round(byte).toString(16).padStart(2, "0");
  const solid = `#${parts.slice(0, 3).map(hex).join("")}`;
  return (colours.get(solid) ?? solid) + hex(255 * Math.min(1.4 * parts[3], 1));
}

function draw(model, el, assets) {
  const loading = loadPlotly(assets);
  const darkColours = new Map(
    Object.entries(assets.get("dark_colours")).map(([light, dark]) => [light.toLowerCase(), dark]),
  );
  const message = el.appendChild(document.createElement("p"));
  const graph = el.appendChild(document.createElement("div"));
  let shown = null; // the figure on the page, drawn or sketched
  let drawn = null; // the last figure that plotly drew
  let width = 0;
  let turn = Promise.resolve();
  let waiting = false;
  let cleared = false; // since the last drawing, which may be another eye's
  let pause, click, rest;

  function newest() {
    const dark = document.body.dataset.jpThemeLight === "false";
    const recolour = (key, value) => darkened(darkColours, key, value);
    const { data, layout } = JSON.parse(model.get("spec"), dark ? recolour : undefined);
    return { data, layout: { height: 360, ...layout, width } };
  }

  async function redraw() {
    const Plotly = await loading;
    if (!model.get("spec") || !width) return;
    const [first, figure] = [!drawn, newest()];
    cleared = false;
    if (shown !== drawn || !same(drawn, figure)) {
      // A sketch is unknown to plotly, which would skip a figure like the last that it drew.
      const { data, layout } = structuredClone((shown = drawn = figure));
      await Plotly.react(graph, data, { ...layout, datarevision: performance.now() }, CONFIG);
    }
    graph.style.visibility = cleared ? "hidden" : "";
    if (!first) return;
    graph.on("plotly_click", clicked).on("plotly_doubleclick", () => clearTimeout(click));
    graph.on("plotly_hover", (hover) => {
      const dot = hover.event && nearest(hover);
      if (dot && dot !== hover.points[0]) Plotly.Fx.hover(graph, [dot]);
      clearTimeout(rest);
      if (dot && graph.layout.dragmode === "lasso") rest = setTimeout(() => model.send({ hover: dot.customdata }), HOVER_MS);
    });
    const lassoed = (found) => model.send({ lasso: (found?.points ?? []).flatMap((dot) => dot.customdata ?? []) });
    graph.on("plotly_selected", (found) => found?.lassoPoints && lassoed(found)).on("plotly_deselect", lassoed);
    graph.on("plotly_unhover", () => clearTimeout(rest));
  }

  function clicked(found) {
    clearTimeout(click);
    if (found.event.detail > 1) return;
    const { x, y, customdata = null, data } = nearest(found);
    const point = { x, y, data: customdata, name: data.name ?? null };
    // A double click only resets the zoom, so an edit waits to see whether this is one.
    if (model.get("edits")) click = setTimeout(() => cleared || model.send(point), DOUBLE_CLICK_MS);
    else model.send(point);
  }

  // Of the eyes' dots within a few pixels of the mouse, plotly takes the last that it drew.
  function nearest({ event, points: [found] }) {
    if (found.data.mode !== "markers" || !found.customdata) return found;
    const [{ xaxis, yaxis }, { left, top }] = [found, graph.getBoundingClientRect()];
    const [x0, y0] = [event.clientX - left - xaxis._offset, event.clientY - top - yaxis._offset];
    const gap = ({ x, y }) => Math.hypot(xaxis.d2p(x) - x0, yaxis.d2p(y) - y0);
    const dots = graph._fullData.flatMap((data, curveNumber) =>
      Array.from(data.customdata ?? [], (customdata, pointNumber) =>
        ({ x: data.x[pointNumber], y: data.y[pointNumber], customdata, data, curveNumber, pointNumber })));
    return dots.reduce((best, dot) => (gap(dot) < gap(best) ? dot : best), found);
  }

  function sketched(before, after) {
    try {
      return sketch(graph, before, after);
    } catch {
      return false; // it reads plotly's private fields, which any release may change
    }
  }

  async function frame() {
    await new Promise((resume) => setTimeout(resume));
    waiting = false;
    clearTimeout(pause);
    message.textContent = model.get("message");
    graph.hidden = Boolean(message.textContent); // else it keeps its room, so that nothing jumps
    if (!cleared && width) {
      if (model.get("settle")) return later();
      const figure = newest();
      if (shown && !(shown === drawn && same(drawn, figure))) {
        const before = shown;
        if (sketched(before, (shown = figure))) return later();
        await new Promise(requestAnimationFrame); // other plots' sketches go on show first
        await new Promise((resume) => setTimeout(resume));
      }
    }
    await finish();
  }

  async function finish() {
    await redraw().finally(() => (el.ariaBusy = String(waiting)));
    el.dispatchEvent(new Event("onh-drawn"));
  }

  function later() {
    const held = () => document.querySelector(".onh .noUi-active");
    pause = setTimeout(() => (held() ? later() : enqueue(finish)), PAUSE_MS);
  }

  function enqueue(job) {
    turn = turn.then(job).catch(console.error);
  }

  // At most one frame waits, and it takes the newest figure when its turn comes.
  function update() {
    el.ariaBusy = "true";
    if ((cleared ||= !model.get("spec"))) graph.style.visibility = "hidden";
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
