"""The program of a rank or of a sweep's job."""

from lmlab.processes import serve
from lmlab.run import train_with

if __name__ == "__main__":
    serve(lambda values: train_with(values).path)
