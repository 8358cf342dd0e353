"""From files, as people save them, to typed batches of rows.

paths -> chunks of lines -> dialect -> rows of cells -> kinds of columns -> values
"""
