"""The errors that foldreg raises."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the file or argument, and the cause."""
