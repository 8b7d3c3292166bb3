"""The server's exceptions. Each API turns them into its own statuses and bodies."""


class HttpError(Exception):
    def __init__(self, status: int, body: object) -> None:
        self.status, self.body = status, body


class IllegalArgument(Exception):
    pass


class Invalid(Exception):
    """[ValidationException.java]"""


class Unauthorized(Exception):
    pass


class Unsupported(Exception):
    """An exception that no handler expects, and so a 500."""
