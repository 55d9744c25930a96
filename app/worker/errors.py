class SetupError(ValueError):
    """The configuration is invalid for every point, so no budget should be spent on it."""
