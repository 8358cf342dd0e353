"""Draw a plot with no window, and read back what it drew."""

from matplotlib.figure import Figure


def draw(function, *arguments, projection=None, **options):
    ax = Figure().add_subplot(projection=projection)
    assert function(*arguments, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def line(ax, label):
    (found,) = (one for one in ax.lines if one.get_label() == label)
    return found


def points(ax, label):
    return line(ax, label).get_xydata()
