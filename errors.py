"""The one exception that stands for a user's mistake."""


class InputError(Exception):
    """Input that cannot be used. The message names the cause and says what to do next."""
