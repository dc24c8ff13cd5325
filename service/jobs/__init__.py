"""From a queued row to a result: the same runner on this machine and on a Dask worker."""
