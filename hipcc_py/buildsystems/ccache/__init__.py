"""Keeps ccache from giving an object that hipcc-py would not."""
