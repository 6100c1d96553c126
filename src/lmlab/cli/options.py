"""The arguments and flags that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Source = Annotated[str, Argument(metavar="MODEL", help="A run folder, a bundle, an ARPA file or word vectors.")]
Text = Annotated[str | None, Argument(help="The text. Without it, --input or standard input is read.")]
File = Annotated[Path | None, Option("--input", metavar="FILE", help="Read this file.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The input's encoding, such as gb18030.")]
Column = Annotated[str | None, Option(metavar="NAME", help="The column with the text, if the file is a table.")]
Format = Annotated[str | None, Option(metavar="NAME", help="The file's format, such as text or jsonl.")]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write the results here.")]
Json = Annotated[bool, Option("--json", help="Give each result as a JSON object on one line.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, Option(metavar="NAME", help="float32, bfloat16 or float16.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="How many sequences to run at once.")]
