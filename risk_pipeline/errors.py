"""The one error that users see without a traceback."""


class UserError(ValueError):
    """Bad input or settings. The message names the file, the column or key, and the remedy."""
