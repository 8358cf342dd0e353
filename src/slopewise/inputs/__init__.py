"""From what the user passes to a source of blocks: input -> schema -> source."""
