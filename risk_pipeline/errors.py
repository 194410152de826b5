"""The one error that users see without a traceback."""


class UserError(ValueError):
    """Bad input or settings. The message names the file, the column or key, and the remedy."""


class CheckFailed(UserError):
    """A blocking check that failed, and stops the run."""

    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.check, str(self))  # so that it survives the trip from a cluster's worker


class HeldBack(UserError):
    """A new version did not pass the gate. The command then has an exit code of its own."""
