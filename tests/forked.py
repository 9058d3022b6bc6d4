"""The command line, in a forked process."""

import os
import sys

from polar_async.cli.main import main


def run_main(arguments, environment, out, err):
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, out), (sys.stderr, err)):
        os.dup2(os.open(path, os.O_WRONLY), stream.fileno())
    sys.argv = ["polar-async", *arguments]
    main()
