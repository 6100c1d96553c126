"""`python train.py ...` is `lmlab train ...`."""

import sys

from lmlab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
