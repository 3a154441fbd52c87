"""The error that FlareDB's runner raises."""


class FlareError(RuntimeError):
    """A job was refused or failed, or its server could not be reached."""

    __module__ = "flaredb"
