"""`python -m lmlab` is the `lmlab` command."""

from lmlab.cli import main

if __name__ == "__main__":
    main()
