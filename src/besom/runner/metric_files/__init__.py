"""Following the files in which a program logs its metrics: TensorBoard events, CSV and JSON lines."""
