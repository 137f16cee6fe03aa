"""What the core leans on: storage, views, sums, masks, the cache of large values, dispatch and messages."""
