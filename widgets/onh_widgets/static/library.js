// Load plotly.js once for the whole page.
function loadPlotly(assets) {
  const url = () => URL.createObjectURL(new Blob([assets.get("script")], { type: "text/javascript" }));
  return (window.onhPlotly ??= import(url()).then(() => window.Plotly));
}
