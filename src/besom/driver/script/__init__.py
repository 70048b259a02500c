"""The set-up of the script or notebook that starts a sweep, for its trials.

A pickled function brings the script's own variables along, but not what the script did to other modules. Running the
script again would repeat its work, so its statements are only read. Trials get the present value of whatever those
assign in a module, and repeat their calls of a library's setters. None of the user's functions is called again, except
the decorators of the script's definitions.
"""
