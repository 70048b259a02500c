"""`besom rerun`: one configuration of a sweep again, in a folder of its own or as a shell command."""
