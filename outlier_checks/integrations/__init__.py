"""pandera, Great Expectations and Spark. They hold no statistics of their own: they call the engine."""
