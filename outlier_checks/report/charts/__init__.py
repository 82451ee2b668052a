"""What each kind of chart shows, as a sketch for `painting`."""
