"""The plotly figures of `Results.figures`, for notebooks. The page draws its own."""
