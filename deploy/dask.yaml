# For the scheduler and the workers: set DASK_CONFIG to this file.
distributed:
  comm:
    require-encryption: true
  scheduler:
    # Keep fits at the scheduler until a worker is free, so that a short one never waits behind a long one.
    worker-saturation: 1.0
    work-stealing-interval: 100ms
    # How long a silent worker keeps its fits.
    worker-ttl: 30s
