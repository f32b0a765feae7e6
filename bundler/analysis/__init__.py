"""Questions about a whole file: what it holds, whether it loads, and how it differs from another."""
