"""The commands export."""
