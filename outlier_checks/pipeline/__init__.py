"""The run loop that every interface uses, and its result."""
