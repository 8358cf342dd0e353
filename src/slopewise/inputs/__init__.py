"""From what the user passes to a `Dataset`: input -> design -> source. Start at `loading`."""
