// Keys pressed in a panel are the panel's. Jupyter would take them as commands on its cells.

export default {
  initialize({ model }) {
    loadPlotly(model);
    const on = (event, listener) => document.addEventListener(event, listener, true);
    on("focusin", ({ target }) => {
      if (target.closest?.(".onh")) target.dataset.lmSuppressShortcuts = "true";
    });
    // JupyterLab would cancel Enter and Ctrl+Z in any text box within a cell.
    on("beforeinput", (event) => event.target.closest?.(".onh") && event.stopPropagation());
    // A click on a picture must not give the focus to the cell.
    on("pointerdown", ({ target }) => target.closest?.(".onh")?.setAttribute("tabindex", -1));
  },
};
