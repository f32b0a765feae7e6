import resource


def with_room_for(size):
    """Options for `box.hipcc`, under which no file can grow past this size."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep a cut .pyc, and fail on it ever after
    }
