"""What the rules learnt from history, and its JSON form."""
