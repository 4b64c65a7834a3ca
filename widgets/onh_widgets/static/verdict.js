// The page's side of verdict.py. Every change names the eye that was on show when it was made.

const PAUSE_MS = 250;
const RETRY_MS = 3000;
const FIELDS = "textarea, select, input:not([type=checkbox]), [contenteditable], [role=slider]";

// Changes go to the kernel one at a time, and stay here until it has saved them.
function outbox(model, onAnswer) {
  const waiting = [];
  const box = { waiting, fault: "" };
  const sendFirst = () => waiting[0] && model.send({ ...waiting[0], token: (box.token = Math.random()) });
  box.add = (change) => waiting.push({ change }) === 1 && sendFirst();
  model.on("change:answer", () => {
    if (model.get("answer").token !== box.token) return;
    box.fault = model.get("answer").fault;
    if (box.fault) setTimeout(sendFirst, RETRY_MS);
    else waiting.shift() && sendFirst();
    onAnswer();
  });
  return box;
}

function download({ name }, [content]) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function draw(model, el) {
  const add = (parent, tag, look) => parent.appendChild(Object.assign(document.createElement(tag), look));
  const row = add(el, "div");
  const buttons = [...model.get("verdicts"), ""].map((verdict, index) => {
    const className = "jupyter-widgets jupyter-button";
    const button = add(row, "button", { className, value: verdict, textContent: verdict || "clear" });
    button.ariaKeyShortcuts = verdict ? index + 1 : 0;
    button.ariaLabel = button.textContent;
    button.onclick = () => {
      judge(verdict);
      note.focus();
    };
    return button;
  });
  const note = add(el, "textarea", { rows: 2, placeholder: "Note", ariaLabel: "Note" });
  note.maxLength = model.get("max_characters");
  const status = add(el, "small", { role: "status" });
  const sent = outbox(model, show);
  const panel = () => el.closest(".onh-workbench") ?? el.closest(".onh");
  const focusPanel = () => Object.assign(panel(), { tabIndex: -1 }).focus({ preventScroll: true });
  let shown = {}; // with no id between two eyes, when what is typed is held for the next
  let base = ""; // the note as it was last sent or received
  let moving = false;
  let timer;

  function flush() {
    clearTimeout(timer);
    if (!shown.id || note.value === base) return;
    sent.add({ id: shown.id, reviewer: shown.reviewer, note: note.value, edited_from: base });
    base = note.value;
  }

  function judge(verdict) {
    if (!shown.id) return;
    flush();
    sent.add({ id: shown.id, reviewer: shown.reviewer, verdict });
    show();
  }

  function leave() {
    flush();
    if (shown.id) note.value = base = "";
    shown = {};
  }

  function show() {
    const next = model.get("case");
    if (next.id !== shown.id || next.reviewer !== shown.reviewer) leave();
    // The kernel's copy lags behind the typing, and behind a click on Next.
    const settled = !sent.waiting.length && !moving;
    if (settled && next.id && (!shown.id || note.value === base)) {
      const held = shown.id ? "" : note.value;
      const text = [(base = next.note), held].filter(Boolean).join(" ");
      if (note.value !== text) note.value = text;
      shown = next;
      flush();
    }
    for (const button of buttons) {
      const pressed = Boolean(button.value) && button.value === next.verdict && Boolean(shown.id);
      button.ariaPressed = pressed;
      button.ariaDisabled = !shown.id;
      button.classList.toggle("mod-active", pressed);
    }
    const unsaved = note.value !== base || sent.waiting.some(({ change }) => change.id);
    status.className = sent.fault ? "onh-fault" : "";
    if (sent.fault) status.textContent = `Not saved. ${sent.fault}`;
    else status.textContent = unsaved ? "Saving…" : (shown.status ?? "");
  }

  // The kernel answers in order, so its answer to an empty change follows all that went before.
  const catchUp = () => sent.waiting.length || sent.add({});

  function move(event) {
    const { target, type } = event;
    if (!panel()?.contains(target) || !target.closest(".onh-moves")) return;
    if (type === "click" && !target.closest("button, .onh-plot")) return;
    if (!el.offsetParent) return;
    if (!shown.id && note.value && model.get("case").id) {
      return event.stopPropagation(); // or the held text would skip the eye that it is meant for
    }
    leave();
    moving = true;
    if (event.detail) focusPanel();
    setTimeout(() => {
      moving = false;
      sent.add({});
    });
    show();
  }

  function press(event) {
    const { key, target } = event;
    if (!panel()?.contains(target) || !el.offsetParent || event.isComposing) return;
    const command = event.ctrlKey || event.metaKey || event.altKey;
    const free = !command && !target.closest(FIELDS);
    const steps = free || (target === note && !command && !note.value);
    const verdict = free && buttons.find((button) => button.ariaKeyShortcuts === key);
    const step = (name) => {
      focusPanel();
      el.closest(".onh-panel").querySelector(name).click();
    };
    if (verdict) event.repeat || judge(verdict.value);
    else if ((steps && key === "ArrowRight") || (command && key === "Enter")) step(".onh-next");
    else if (steps && key === "ArrowLeft") step(".onh-previous");
    else if (target === note && key === "Escape") focusPanel();
    else return free && /^\S$/u.test(key) && note.focus(); // and the letter lands there
    event.preventDefault();
  }

  note.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(flush, PAUSE_MS);
    show();
  };
  note.onblur = flush;
  el.onpointerenter = note.onfocus = catchUp; // another notebook may have written meanwhile
  const inView = new IntersectionObserver(([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    catchUp();
    if (document.activeElement === document.body) focusPanel(); // so that the keys work from the start in Voilà
  });
  inView.observe(el);
  const closed = new AbortController();
  const listening = { capture: true, signal: closed.signal };
  const warn = (event) => status.textContent.match(/^(Saving|Not saved)/) && event.preventDefault();
  for (const type of ["click", "change"]) document.addEventListener(type, move, listening);
  document.addEventListener("keydown", press, listening);
  window.addEventListener("beforeunload", warn, listening);
  model.on("change:case", show);
  model.on("msg:custom", (...file) => el.offsetParent && download(...file));
  show();
  return () => {
    flush();
    for (const message of sent.waiting.splice(0).slice(1)) model.send({ ...message, token: 0 });
    inView.disconnect();
    closed.abort();
  };
}
