"""The entry point that the controller jobs of release 0.1.0 name in their scripts."""

import sys

from besom.driver.controller_job import main

if __name__ == "__main__":
    main(*sys.argv[1:])
