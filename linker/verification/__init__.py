"""Checks what only a link can see: that nothing of its inputs is lost."""
