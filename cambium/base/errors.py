"""These are the exceptions by which a tool fails or refuses."""


class CambiumError(Exception):
    """This is a failure. Its message gives the cause and the remedy to someone who calls tools.

    `code` names the kind of failure, so that a front with other remedies, such as the review page, can word it anew.
    """

    code = ""

    def __init__(self, *message: object, code: str = "") -> None:
        super().__init__(*message)
        self.code = code or self.code


class BadArguments(CambiumError):
    """The call does not fit the tool's signature."""


class NotFound(CambiumError):
    """No item has the id."""

    code = "not_found"


class DamagedStore(CambiumError):
    """A store cannot be written until its file is mended."""


class Refusal(Exception):
    """This is a gate's decision. It becomes an ordinary reply with a `status`, and not an error.

    Its `code` is the status, unless one status covers several kinds of refusal.
    """

    def __init__(self, status: str, message: str, *, code: str = "", **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.code = code or status
        self.details = details

    def reply(self) -> dict[str, object]:
        return {"status": self.status, "message": str(self), **self.details}
