"""Standard errors, and the tests and intervals that follow from them."""
