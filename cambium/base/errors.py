"""The ways in which a tool says no."""


class CambiumError(Exception):
    """A failure. Its message gives the cause and the remedy, and is shown to the user as it is."""


class BadArguments(CambiumError):
    """The call does not fit the tool's signature."""


class NotFound(CambiumError):
    """No item has the id."""


class DamagedStore(CambiumError):
    """A store cannot be written until its file is mended."""


class Refusal(Exception):
    """A gate's decision. It becomes an ordinary reply with a `status`, not an error."""

    def __init__(self, status: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.details = details

    def reply(self) -> dict[str, object]:
        return {"status": self.status, "message": str(self), **self.details}
