"""Rows of features, however they are stored, behind one interface of products."""
