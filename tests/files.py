"""Writing the files that tests read. Each writer gives the path back."""

import csv
import json
from pathlib import Path


def save(path, content):
    """Bytes as they are, and text as UTF-8 with its own line ends."""
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_jsonl(path, rows):
    return save(path, jsonl(rows))


def write_csv(path, rows, **dialect):
    with (path := Path(path)).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path
