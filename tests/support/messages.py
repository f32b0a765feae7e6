"""Assertions on what a program says: key words, so that the sentences around them are free to improve."""


def assert_mentions(message: str, *words: str) -> None:
    unsaid = [word for word in words if word not in message]
    assert not unsaid, f"the message does not mention {unsaid}:\n{message}"
