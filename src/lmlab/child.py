"""The program of a rank or of a sweep's job."""

from lmlab.processes import serve
from lmlab.resources import collect_seldom
from lmlab.run import train_with

if __name__ == "__main__":
    collect_seldom()
    serve(lambda values: train_with(values).path)
