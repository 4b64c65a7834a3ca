// What is wrong with the text of a drawn plotly figure: too small, cut off, or overprinted.
(plot, leastPixels) => {
  const frame = plot.querySelector(".main-svg").getBoundingClientRect();
  const faults = [], lines = [];
  for (const text of plot.querySelectorAll(".main-svg text")) {
    if (!text.textContent.trim() || !text.checkVisibility({opacityProperty: true})) continue;
    const parts = text.querySelectorAll(":scope > tspan.line");
    for (const part of parts.length ? parts : [text]) {
      const box = part.getBoundingClientRect(), size = parseFloat(getComputedStyle(part).fontSize);
      if (!box.width) continue;
      // A line's box is taller than its letters.
      const turned = Math.abs(part.getScreenCTM().b) > 0.9, slack = 0.16 * size;
      const [dx, dy] = turned ? [slack, 0] : [0, slack];
      const line = {name: part.textContent, left: box.left + dx, right: box.right - dx, top: box.top + dy, bottom: box.bottom - dy};
      if (size < leastPixels) faults.push(`small: ${line.name}`);
      if (line.left < frame.left - 0.5 || line.right > frame.right + 0.5 || line.top < frame.top - 0.5 || line.bottom > frame.bottom + 0.5)
        faults.push(`cut off: ${line.name}`);
      lines.push(line);
    }
  }
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  lines.forEach((a, n) => lines.slice(0, n).forEach(b => meet(a, b) && faults.push(`overprinted: ${a.name} | ${b.name}`)));
  const areas = [...plot.querySelectorAll(".nsewdrag")].map(area => area.getBoundingClientRect());
  for (const key of plot.querySelectorAll(".legend .bg, .cbfill, [class*=tick] > text"))
    if (areas.some(area => meet(area, key.getBoundingClientRect()))) faults.push(`on the plot: ${key.textContent || "a key"}`);
  if (plot.querySelector(".legend .scrollbar")?.getAttribute("height") > 0) faults.push("the legend scrolls");
  return faults;
}
