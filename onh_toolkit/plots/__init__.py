"""Result in, plotly figure out. Each figure serves the notebook, the panel and the report."""
