"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the file, the cause and the remedy."""


class UsageError(InputError):
    """Options that are wrong whatever the input is."""


def refuse(*rules: tuple[object, str]) -> None:
    """Raise the message of the first rule whose condition holds."""
    for broken, message in rules:
        if broken:
            raise UsageError(message)
