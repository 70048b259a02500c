"""Reading W&B sweep files."""
