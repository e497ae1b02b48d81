"""Errors whose message is written for the user."""


class RegalError(Exception):
    """Something the user can put right. The message gives the cause and the remedy."""


class DataError(RegalError):
    """A data file or a saved model cannot be read."""


class RuleError(RegalError):
    """A rule that cannot be used, and where in its text the trouble is (counted from 1)."""

    def __init__(self, reason: str, column: int = 1, line: int = 1, source: str = "") -> None:
        super().__init__(f"{source}:{line}:{column}: {reason}" if source else reason)
        self.reason = reason
        self.column = column
        self.line = line
        self.source = source

    def within(self, source: str, line: int = 1, column: int = 1) -> RuleError:
        """The same error, in a larger text where this one's starts at `line` and `column`."""
        return RuleError(self.reason, column + self.column - 1, line + self.line - 1, source)


class LimitError(RegalError):
    """A rule took more time or memory than it may. It is set aside, and the others go on."""


class PostponedError(RegalError):
    """A rule needs more texts parsed than the matcher has patience for."""


class MissingToolError(RegalError):
    """A rule needs something that is not installed. The message gives the command."""


class NothingToLearnError(RegalError):
    """No rule matches a document and no document is annotated."""
