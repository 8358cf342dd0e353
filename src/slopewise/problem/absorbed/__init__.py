"""Least squares with large categories, whose levels are never written out as columns.

With D for the indicators of the levels and Z for the other columns and the targets, the effects
`A = inverse(D'WD) D'WZ` leave the *within* columns `Z - DA`. By the Frisch-Waugh-Lovell theorem, a
fit of those has the coefficients and the residuals of the whole model.

    Categories    count the levels, and sum the columns by level           categories.py
    Cells         which levels occur together                              cells.py
    Schur         eliminate the largest category, and solve for the rest   schur.py
    Forest        bound what that leaves unexplained, and find the rank    forest.py
    Absorption    the effects, the within rows and their moments           absorption.py
    Parameters    what the effects cost the standard errors                parameters.py
"""
