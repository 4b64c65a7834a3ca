// The page's side of verdict.py. Every message names the eye that was on show when it was made.

const PAUSE_MS = 250;

function draw(model, el) {
  const row = el.appendChild(document.createElement("div"));
  const note = el.appendChild(document.createElement("textarea"));
  Object.assign(note, { rows: 2, placeholder: "Note", ariaLabel: "Note" });
  note.maxLength = model.get("most_characters");
  let shown = {};
  let unsent = null;
  let timer;

  const buttons = model.get("verdicts").map((verdict) => {
    const button = row.appendChild(document.createElement("button"));
    Object.assign(button, { className: "jupyter-widgets jupyter-button", textContent: verdict });
    button.onclick = () => {
      flush();
      model.send({ id: shown.id, verdict: verdict === shown.verdict ? "" : verdict });
    };
    return button;
  });

  function flush() {
    clearTimeout(timer);
    if (unsent) model.send(unsent);
    unsent = null;
  }

  function show() {
    const next = model.get("case");
    // The kernel's copy of the note lags behind the typing.
    if (next.id !== shown.id || document.activeElement !== note) {
      flush();
      note.value = next.note ?? "";
    }
    shown = next;
    for (const button of buttons) {
      button.ariaPressed = button.textContent === shown.verdict;
      button.classList.toggle("mod-active", button.textContent === shown.verdict);
    }
  }

  note.oninput = () => {
    unsent = { id: shown.id, note: note.value };
    clearTimeout(timer);
    timer = setTimeout(flush, PAUSE_MS);
  };
  note.onblur = flush;
  model.on("change:case", show);
  show();
  return flush;
}
