"""From files, as people save them, to typed batches of rows.

paths -> chunks of lines -> dialect -> rows of cells -> kinds of columns -> values

Typed files join at the rows of cells, and a frame's text at the reading of dates.
"""
