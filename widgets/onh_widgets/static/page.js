// Keys pressed in a panel are the panel's. Jupyter would take them as commands on its cells.

function keepKeys({ target }) {
  const panel = target.closest?.(".onh");
  if (!panel) return;
  panel.dataset.lmSuppressShortcuts = "true";
  panel.tabIndex = -1; // a click on a picture must not give the focus to the cell
}

export default {
  initialize() {
    for (const event of ["pointerdown", "focusin"]) document.addEventListener(event, keepKeys, true);
  },
};
