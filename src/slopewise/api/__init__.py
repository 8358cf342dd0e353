"""The public functions. Each is a short recipe inside `session.opened`."""
