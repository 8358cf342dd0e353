"""The methods. Each yields iterates to the one outer loop in `loop`."""
