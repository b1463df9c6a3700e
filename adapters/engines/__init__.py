"""One package for each engine, and the logits maths that they share."""
