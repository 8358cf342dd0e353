"""From a table's columns to features: recipe -> survey -> design."""
