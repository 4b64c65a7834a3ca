// The page's side of VerdictForm. Every change names the eye and the reviewer that were on show.

const PAUSE_MS = 250;
const RETRY_MS = 1000;
const SILENCE_MS = 4000;
// A bare digit may be the start of a note. With this key held, no keyboard types anything.
const MODIFIER = navigator.platform.startsWith("Mac") ? "Control" : "Alt";
const TEXT_BOXES = "textarea, input:not([type=checkbox])";

// Changes go to the kernel one at a time, and stay here until it has saved them.
function outbox(model, onNews) {
  const box = { waiting: [], fault: "" };
  let token, silence;
  function sendFirst() {
    if (!box.waiting.length) return;
    silence = setTimeout(() => onNews((box.fault = "The kernel is busy or gone.")), SILENCE_MS);
    model.send({ change: box.waiting[0], token: (token = Math.random()) });
  }
  box.add = (change) => box.waiting.push(change) === 1 && sendFirst();
  model.on("change:answer", () => {
    if (model.get("answer").token !== token) return;
    clearTimeout(silence);
    box.fault = model.get("answer").fault;
    if (box.fault) setTimeout(sendFirst, RETRY_MS);
    else box.waiting.shift() && sendFirst();
    onNews();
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
    button.ariaKeyShortcuts = `${MODIFIER}+${verdict ? index + 1 : 0}`;
    button.ariaLabel = button.textContent;
    // Leaving the name box may open another eye between the press and the release.
    button.onpointerdown = () => (pressedOn = shown);
    button.onclick = ({ detail }) => judge(verdict, detail ? pressedOn : shown);
    return button;
  });
  const note = add(el, "textarea", { rows: 2, placeholder: "Note", ariaLabel: "Note" });
  note.maxLength = model.get("max_characters");
  const status = add(el, "small", { role: "status" });
  const refusal = add(el, "div", { role: "alert", className: "onh-fault" });
  const sent = outbox(model, show);
  const panel = () => el.closest(".onh-workbench") ?? el.closest(".onh");
  const focusPanel = () => Object.assign(panel(), { tabIndex: -1 }).focus({ preventScroll: true });
  const isShown = ({ id, reviewer }) => id && id === shown.id && reviewer === shown.reviewer;
  const unsaved = () => note.value !== base || sent.waiting.some((change) => change.id);
  let shown = {}; // with no id between two eyes, when what is typed is held for the next
  let base = ""; // the note as it was last sent or received
  let writing = false; // meanwhile, another writer's words are kept but not shown
  let moving = false;
  let pressedOn, timer;

  function flush() {
    clearTimeout(timer);
    if (!shown.id || note.value === base) return;
    sent.add({ id: shown.id, reviewer: shown.reviewer, note: note.value, edited_from: base });
    base = note.value;
  }

  function judge(verdict, meant) {
    note.focus({ preventScroll: true }); // which enters a name or an id that was being typed
    flush();
    if (isShown(meant)) sent.add({ id: meant.id, reviewer: meant.reviewer, verdict });
    const why = "was not taken, as the eye or the name was changing. Give it again.";
    refusal.textContent = isShown(meant) ? "" : `“${verdict || "clear"}” ${why}`;
    show();
  }

  function leave() {
    flush();
    if (shown.id) note.value = base = "";
    shown = {};
  }

  function show() {
    const next = model.get("case");
    if (!isShown(next)) leave();
    // The kernel's copy lags behind the typing and a click on Next, and the pictures behind it.
    const settled = next.id && !sent.waiting.length && !moving;
    if (settled && !shown.id && !el.closest(".onh-panel")?.querySelector("[aria-busy=true]")) {
      note.value = [(base = next.note), note.value].filter(Boolean).join(" ");
      remember((shown = next));
      flush();
    } else if (settled && shown.id && !writing && note.value !== next.note) {
      note.value = base = next.note;
    }
    for (const button of buttons) {
      const pressed = Boolean(shown.id && button.value && button.value === next.verdict);
      Object.assign(button, { ariaPressed: pressed, ariaDisabled: !shown.id });
      button.classList.toggle("mod-active", pressed);
    }
    status.className = sent.fault && "onh-fault";
    if (sent.fault) status.textContent = `${unsaved() ? "Not saved. " : ""}${sent.fault}`;
    else if (/^[0-5]$/.test(note.value)) status.textContent = `This is a note. A verdict is ${MODIFIER}+${note.value}.`;
    else status.textContent = unsaved() ? "Saving…" : shown.id ? next.status : "";
  }

  // A reload of `onh review` starts a new kernel, which reads these from the address.
  function remember({ reviewer, masked }) {
    const query = new URLSearchParams({ reviewer, masked });
    if (el.closest(".onh-page")) history.replaceState(null, "", `?${query}`);
  }

  // The kernel answers in order, so its answer to an empty change follows all that went before.
  const catchUp = () => sent.waiting.length || sent.add({});

  function move(event) {
    const { target, type } = event;
    if (!el.offsetParent || !panel().contains(target) || !target.closest(".onh-moves")) return;
    if (type === "click" && !target.closest("button, .onh-plot")) return;
    // Held text must not skip the eye that it is meant for.
    if (type === "click" && !shown.id && note.value && model.get("case").id) return event.stopPropagation();
    leave();
    moving = true;
    // The keys go back to the review, unless the user is on the way to another control.
    if (event.detail || (type === "change" && target === document.activeElement)) focusPanel();
    setTimeout(() => {
      moving = false;
      sent.add({});
    });
    show();
  }

  function press(event) {
    const { key, target, altKey, ctrlKey, metaKey } = event;
    if (!el.offsetParent || !panel().contains(target) || event.isComposing) return;
    const held = altKey + ctrlKey + metaKey + event.shiftKey === 1 && event.getModifierState(MODIFIER);
    const shortcut = held && event.code.replace("Digit", `${MODIFIER}+`);
    const verdict = buttons.find((button) => button.ariaKeyShortcuts === shortcut);
    const command = altKey || ctrlKey || metaKey;
    const free = !command && !target.closest(TEXT_BOXES);
    const steps = target === note ? !command && !note.value : free && !target.closest("select, [role=slider]");
    const step = (name) => {
      focusPanel();
      el.closest(".onh-panel").querySelector(name).click();
    };
    if (verdict) event.repeat || judge(verdict.value, shown);
    else if ((steps && key === "ArrowRight") || (command && key === "Enter")) step(".onh-next");
    else if (steps && key === "ArrowLeft") step(".onh-previous");
    else if (key === "Escape" || (key === "Enter" && target.matches(".onh-moves input"))) focusPanel();
    else return free && /^\S$/u.test(key) && note.focus(); // and the letter lands there
    event.preventDefault();
  }

  note.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(flush, PAUSE_MS);
    writing = true;
    show();
  };
  note.onblur = () => {
    flush();
    writing = false;
  };
  el.onpointerenter = note.onfocus = catchUp; // another notebook may have written meanwhile
  const inView = new IntersectionObserver(([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    catchUp();
    if (document.activeElement === document.body) focusPanel(); // so that the keys work from the start in Voilà
  });
  inView.observe(el);
  const closed = new AbortController();
  const listening = { capture: true, signal: closed.signal };
  for (const type of ["click", "change"]) document.addEventListener(type, move, listening);
  document.addEventListener("keydown", press, listening);
  document.addEventListener("onh-drawn", show, listening);
  window.addEventListener("beforeunload", (event) => unsaved() && event.preventDefault(), listening);
  model.on("change:case", show);
  model.on("msg:custom", (...file) => el.offsetParent && download(...file));
  show();
  return () => {
    flush();
    for (const change of sent.waiting.splice(0).slice(1)) model.send({ change, token: 0 });
    inView.disconnect();
    closed.abort();
  };
}
