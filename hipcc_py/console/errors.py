"""Defines the command's own members of the error family."""

from hipcc_py.bundler.base.errors import Error


class UsageError(Error):
    """A command line or a variable that makes no sense."""


class ToolchainError(Error):
    """A part of ROCm that cannot be found or used."""


class StreamError(Error):
    """Standard output or error takes no more."""


class AlreadyReported(Error):
    """A failure that clang has explained itself."""
