// While a slider moves, most frames differ only in an image's values or a line's points. Writing
// those straight into what plotly drew takes a tenth of the time of a redraw. Plotly always draws
// the last frame itself, and any frame that differs in some other way.

const ARRAYS = {
  f4: Float32Array,
  f8: Float64Array,
  i1: Int8Array,
  i2: Int16Array,
  i4: Int32Array,
  u1: Uint8Array,
};

// Not by JSON.stringify, which would copy every image.
function same(a, b) {
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return a === b;
  return Object.keys({ ...a, ...b }).every((key) => same(a[key], b[key]));
}

function numbers(values) {
  if (!values?.bdata) return values;
  const text = atob(values.bdata);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return ARRAYS[values.dtype] && new ARRAYS[values.dtype](bytes.buffer);
}

function context(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

function palette(colorscale) {
  const strip = context(256, 1);
  const gradient = strip.createLinearGradient(0, 0, 256, 0);
  for (const [at, colour] of colorscale) gradient.addColorStop(at, colour);
  strip.fillStyle = gradient;
  strip.fillRect(0, 0, 256, 1);
  return new Uint32Array(strip.getImageData(0, 0, 256, 1).data.buffer);
}

function repaint(node, trace, xs, ys) {
  const [image, z] = [node.querySelector("image"), numbers(trace.z)];
  if (!image || trace.zsmooth !== "fast" || z?.length !== xs.length * ys.length) return false;
  const [width, height, colours] = [xs.length, ys.length, palette(trace.colorscale)];
  const pixels = new Uint32Array(z.length);
  const gain = 255 / (trace.zmax - trace.zmin);
  for (let row = 0; row < height; row++) {
    const start = width * (ys[0] < ys[1] ? row : height - 1 - row);
    for (let column = 0; column < width; column++) {
      const level = Math.round((z[row * width + column] - trace.zmin) * gain);
      const colour = colours[Math.min(Math.max(level, 0), 255)] ?? 0; // NaN stays clear
      pixels[start + (xs[0] < xs[1] ? column : width - 1 - column)] = colour;
    }
  }
  const canvas = context(width, height);
  canvas.putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width), 0, 0);
  image.setAttributeNS("http://www.w3.org/1999/xlink", "href", canvas.canvas.toDataURL());
  return true;
}

function move(node, xs, ys) {
  if (node.querySelector(".js-fill") || ![...xs, ...ys].every(Number.isFinite)) return false;
  const places = xs.map((x, i) => `${x},${ys[i]}`);
  for (const line of node.querySelectorAll(".js-line")) line.setAttribute("d", `M${places.join("L")}`);
  const points = node.querySelectorAll(".point");
  points.forEach((point, i) => point.setAttribute("transform", `translate(${places[i]})`));
  for (const text of node.querySelectorAll(".textpoint text")) {
    text.setAttribute("x", xs[text.__data__.i]);
    text.setAttribute("y", ys[text.__data__.i]);
  }
  return points.length === 0 || points.length === places.length;
}

// Each picture's heading is an annotation, which may name the step.
function retitle(graph, before, after) {
  const untitled = (layout) => ({ ...layout, annotations: layout.annotations?.map((a) => ({ ...a, text: 0 })) });
  if (!same(untitled(before), untitled(after))) return false;
  return (after.annotations ?? []).every(({ text }, index) => {
    if (text === before.annotations[index].text) return true;
    graph.querySelector(`.annotation[data-index="${index}"] text`).textContent = text;
    return !/[<&]/.test(text); // only plotly reads markup
  });
}

// Turn the picture of one figure into that of another. False if that takes a redraw.
function sketch(graph, before, after) {
  if (before.data.length !== after.data.length) return false;
  if (!retitle(graph, before.layout, after.layout)) return false;
  const nodes = [...graph.querySelectorAll(".hm, .trace.scatter")];
  return after.data.every((trace, index) => {
    const old = before.data[index];
    const changed = Object.keys({ ...old, ...trace }).filter((key) => !same(old[key], trace[key]));
    if (!changed.length) return true;
    const node = nodes.find((each) => each.__data__?.[0]?.trace.index === index);
    const [xs, ys] = ["x", "y"].map((name) => {
      const axis = graph._fullLayout[(trace[`${name}axis`] ?? name).replace(name, `${name}axis`)];
      return axis && Array.from(numbers(trace[name]) ?? [], (value) => axis.d2p(value));
    });
    if (!node || !xs?.length || !ys?.length) return false;
    if (trace.type === "heatmap") return same(changed, ["z"]) && repaint(node, trace, xs, ys);
    return changed.every((key) => key === "x" || key === "y") && move(node, xs, ys);
  });
}
