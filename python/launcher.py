#!python
"""The `strop` command of a wheel. It becomes the package's program, without the cost of importing NumPy."""

import os
import signal
import sys
from importlib.util import find_spec

# The program would inherit Python's ignoring of these.
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)

# An editable install has two folders: the sources', and that of what was built.
package = find_spec("strop")
for folder in (package and package.submodule_search_locations) or ():
    if os.path.isfile(program := os.path.join(folder, "strop")):
        os.execv(program, sys.argv)
sys.exit("strop: the package's program is missing; install Strop again")
