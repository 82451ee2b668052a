"""Text to numbers, timestamps and durations, and back."""
