"""The errors that users see."""


class InputError(ValueError):
    """Bad input. The message names the file, the column or line, the value and the fix."""


class FitError(RuntimeError):
    """A model that could not be fitted to valid input."""
