"""All the rows of a fit, wherever they are, as blocks to sum a function over."""
