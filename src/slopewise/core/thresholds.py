"""The sizes and costs at which one plan gives way to another.

Margins of a proof, and the tuning inside one algorithm, stand beside their code instead.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """Work is counted in multiplications inside a matrix product.

    Attributes:
        narrow_width: Up to this width the Gram matrix is always gathered, since it also gives
            standard errors and updates.
        little_work: Wider data is treated alike if its Gram matrix takes no more work than this,
            which is a few hundredths of a second.
        width_per_target: Passes cost more with each target, so dense data is treated alike up to
            this many columns for each.
        max_factor_width: The widest matrix that is factored. It takes 0.5 GB, and factoring
            holds about four.
        max_sparse_inverse: The widest sparse data, with no penalty, whose Gram matrix is inverted
            unasked. Wider data is proved by a far cheaper test, which gives no standard errors.
        max_eigen_width: The widest that is diagonalised for a ridge path, in some seconds.
        max_working_set: The most columns in a working set. Their Gram matrix takes 134 MB, and
            solving holds about five.
        max_uncompiled_width: A lasso path on little data loads Numba only beyond this many columns
            and rows.
        min_row_side_width: The rows' Gram matrix stands in for the columns' only beyond this.
        max_direct_levels: Up to this many columns beside the largest category are factored...
        large_category: ...and beyond that, every category of this many levels is absorbed.
        sparse_read: The work of reading a sparse value.
        robust_read: The work that a robust loss's step spends on each value.
        sampled_steps: The conjugate-gradient steps that a sampled Gram matrix is given.
        min_scaled_steps: Conjugate gradients on scaled columns go first only if factoring would
            cost more steps than this.
        short_column: Sparse ridge takes them on the rows' side first, if a column has fewer values
            than this on average...
        columns_per_row: ...and there are this many columns for each row...
        row_side_steps: ...and gives way after this many.
        support_steps: The matrix-free steps that a robust lasso takes to find its support.
        proximal_steps: A few rounds of working sets cost about this many passes over sparse rows.
        newton_steps: Newton's steps on a robust loss give way to interior points after this many...
        rows_per_newton_step: ...and one more for each so many rows, as those take more memory.
        polishing_steps: The Newton steps that follow interior points on a smooth loss.
        max_held_rows: The most rows for which interior points keep a state.
        max_held_cells: The most values that they copy from files or a cluster.
        min_absorbed_levels: A robust loss factors a matrix at every step, so it absorbs a category
            from this many levels on.
        max_unabsorbed_width: The most other columns that it does so beside.
        held_rows_per_level: The rows near a kink that it then holds, for each column.
        max_stacked_width: The widest data on which a robust loss fits its strengths as one stack.
        stacked_rows: The rows for each column that this needs, if the loss is smooth...
        stacked_rows_at_kinks: ...and if it has a kink, which must be smoothed at little cost.
        long_row: Beside rows of this many values, a state for each takes less than a copy of some.
    """

    narrow_width: int = 512
    little_work: float = 4e9
    width_per_target: int = 24
    max_factor_width: int = 8192
    max_sparse_inverse: int = 2048
    max_eigen_width: int = 4096
    max_working_set: int = 4096
    max_uncompiled_width: int = 32
    min_row_side_width: int = 64
    max_direct_levels: int = 1536
    large_category: int = 100
    sparse_read: int = 100
    robust_read: int = 200
    sampled_steps: int = 30
    min_scaled_steps: int = 20
    short_column: int = 16
    columns_per_row: int = 3
    row_side_steps: int = 200
    support_steps: int = 30
    proximal_steps: int = 80
    newton_steps: int = 20
    rows_per_newton_step: int = 10_000
    polishing_steps: int = 6
    max_held_rows: int = 2**21
    max_held_cells: int = 2**24
    min_absorbed_levels: int = 512
    max_unabsorbed_width: int = 2048
    held_rows_per_level: int = 10
    max_stacked_width: int = 256
    stacked_rows: int = 4
    stacked_rows_at_kinks: int = 1000
    long_row: int = 150


THRESHOLDS = Thresholds()
