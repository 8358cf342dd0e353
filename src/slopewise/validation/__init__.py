"""Held-out rows: a validation share for early stopping, and the folds that choose a penalty."""
