"""The error that entry points show as a message instead of a traceback."""


class RKMError(ValueError):
    """A fault that the user can mend. The message names the cause and the remedy."""
