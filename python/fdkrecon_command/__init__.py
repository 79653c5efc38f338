"""Starts the fdkrecon program, which pip installs into this package. It is apart from the package `fdkrecon`,
so that the command does not wait for numpy's import."""

import os
import sys


def main() -> None:
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "fdkrecon"), sys.argv)
