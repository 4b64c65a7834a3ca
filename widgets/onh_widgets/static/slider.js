// The page's side of Slider in controls.py.

function render({ model, el }) {
  const label = el.appendChild(document.createElement("label"));
  const [name, input, readout] = ["span", "input", "output"].map((tag) =>
    label.appendChild(document.createElement(tag)),
  );
  input.type = "range";
  const position = (value) => (model.get("log_scale") ? Math.log(value) : value);

  function show() {
    const [value, min, max, step] = ["value", "min", "max", "step"].map((key) => model.get(key));
    name.textContent = input.ariaLabel = model.get("description");
    Object.assign(input, { min: position(min), max: position(max), step });
    input.value = position(value);
    const decimals = Math.min(Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0), 12);
    readout.value = model.get("log_scale") ? `${(100 * value).toFixed(1)}%` : value.toFixed(decimals);
  }

  // The widget manager holds back all but the newest value while the kernel is busy.
  input.oninput = () => {
    model.set("value", model.get("log_scale") ? Math.exp(input.valueAsNumber) : input.valueAsNumber);
    model.save_changes();
  };
  model.on("change", show);
  show();
}

export default { render };
