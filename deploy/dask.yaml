# For the scheduler and the workers: set DASK_CONFIG to this file.
distributed:
  comm:
    require-encryption: true
  scheduler:
    # Replicas that send fits at the same moment can queue one behind a long fit. A free worker then takes it over.
    work-stealing-interval: 100ms
    # How long a silent worker keeps its fits.
    worker-ttl: 30s
