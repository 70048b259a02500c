"""The set-up of the script or notebook that starts a sweep, for its trials to repeat.

A pickled function brings the script's own variables along, but not what the script did to other modules: their
settings, registries and side effects. Running the script again would also repeat its work, and the sweep. So the
statements that have run are read, and only those that set something up are sent.
"""
