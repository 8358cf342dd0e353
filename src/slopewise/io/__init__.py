"""Reading what the user passes: arrays, frames and files, as checked columns."""
