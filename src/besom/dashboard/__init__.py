"""report.html, and the figures in it. Figures are plotly's plain JSON, so that making the page does not import it."""
