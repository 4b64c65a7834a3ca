
// The page's side of scripted.py, which puts a script that defines `draw` before it.

async function render({ model, el }) {
  const [box, assets] = await Promise.all(
    ["box_id", "assets_id"].map((name) => model.widget_manager.get_model(model.get(name))),
  );
  const listeners = {};
  const forView = {
    get: (name) => box.get(name),
    on: (event, listener) => box.on(event, listener, listeners),
    send: (content) => box.send(content),
  };
  const cleanUp = draw(forView, el, assets);
  return () => {
    box.off(null, null, listeners);
    return cleanUp();
  };
}

export default { render };
