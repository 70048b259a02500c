"""Finding the user's code and config files without running them, and hashing them."""
