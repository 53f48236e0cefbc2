"""The one exception that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message is one sentence that names the file and the cause."""
