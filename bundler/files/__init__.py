"""Finds the device code in any file, folder or package."""
