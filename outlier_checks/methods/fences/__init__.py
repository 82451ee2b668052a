"""Methods that give one column a lower and an upper bound."""
