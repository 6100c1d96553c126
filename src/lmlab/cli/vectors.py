"""The commands that query word vectors."""


def neighbors() -> None: ...


def embed() -> None: ...


def similarity() -> None: ...
