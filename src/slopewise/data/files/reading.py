"""The options that say how to read a file."""

READING_OPTIONS = {
    "encoding": "The text's encoding, such as cp1252. By default UTF-8.",
}
