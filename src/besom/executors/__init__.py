"""Where trials run. Each subpackage is one backend, with an executor that starts, polls and adopts attempts."""
