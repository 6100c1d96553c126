"""The one error that users are meant to see."""


class LmlabError(Exception):
    """Bad input. The message names the place, the cause and the way out; commands print it with no traceback."""
