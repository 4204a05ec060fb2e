"""Starts the studio. It takes the flags of `voicecloning serve`."""

import sys

from voicecloning.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
