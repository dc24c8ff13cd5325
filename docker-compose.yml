# One container:  docker compose up
# A cluster:      docker compose up --scale worker=4 api worker
# Any LDSFIT_* setting can be given in the shell or in `.env`.
name: ldsfit

x-ldsfit: &ldsfit
  image: ldsfit:local
  build: .
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  profiles: [cluster]
  # A Dask worker exits with status 0 when it loses its scheduler.
  restart: always
  depends_on:
    secrets: { condition: service_completed_successfully }

# One with no value is passed on if it is set. The addresses and folders inside a container are fixed.
x-settings: &settings
  LDSFIT_MAX_UPLOAD_BYTES:
  LDSFIT_MAX_DECOMPRESSED_BYTES:
  LDSFIT_MAX_CELLS:
  LDSFIT_MAX_NESTING:
  LDSFIT_ROOT_PATH:
  LDSFIT_API_KEYS:
  LDSFIT_OPERATOR_KEYS:
  LDSFIT_METRICS_KEYS:
  LDSFIT_LOG_LEVEL:
  LDSFIT_WORKERS:
  LDSFIT_THREADS:
  LDSFIT_REQUEST_WORKERS:
  LDSFIT_WARM_UP:
  LDSFIT_MAX_QUEUED:
  LDSFIT_MAX_RUNNING:
  LDSFIT_MAX_STORED:
  LDSFIT_MAX_CONNECTIONS:
  LDSFIT_MAX_SILENCE:
  LDSFIT_MAX_SECONDS:
  LDSFIT_MAX_MEMORY:
  LDSFIT_MAX_REQUEST_BYTES:
  LDSFIT_MIN_FREE_DISK:
  LDSFIT_RETENTION_DAYS:
  LDSFIT_DRAIN_SECONDS:
  LDSFIT_DATABASE_URL:
  LDSFIT_DATABASE_TIMEOUT:
  LDSFIT_S3_URL:
  LDSFIT_S3_ENDPOINT:
  LDSFIT_S3_ACCESS_KEY:
  LDSFIT_S3_SECRET_KEY:
  LDSFIT_SOURCES:
  LDSFIT_CACHE_SIZE:
  LDSFIT_SCHEDULER:
  LDSFIT_TLS_CA:
  LDSFIT_TLS_CERT:
  LDSFIT_TLS_KEY:

x-storage: &storage
  LDSFIT_SECRETS_DIR: /secrets
  LDSFIT_S3_URL: s3://ldsfit/data
  LDSFIT_S3_ENDPOINT: http://s3:8333

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
  interval: 10s
  timeout: 10s
  start_period: 5m

x-dask-ready: &dask-ready
  <<: *ready
  test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8787/health')"]

services:
  ldsfit:
    <<: *ldsfit
    ports: ["127.0.0.1:${LDSFIT_PORT:-8000}:8000"]
    volumes: ["data:/data"]
    environment: *settings
    mem_limit: ${SERVER_MEMORY:-8g}
    healthcheck: *ready

  secrets:
    <<: *ldsfit
    profiles: [cluster]
    restart: "no"
    command: python -m service.cluster_secrets /secrets
    volumes: ["secrets:/secrets"]
    mem_limit: 256m
    healthcheck: { disable: true }

  api:
    <<: [*cluster, *ldsfit]
    ports: ["127.0.0.1:${LDSFIT_CLUSTER_PORT:-8001}:8000"]
    volumes: ["secrets:/secrets:ro"]
    environment:
      <<: [*storage, *settings]
      LDSFIT_KEY_FILE: /secrets/api-key
      LDSFIT_SCHEDULER: tls://scheduler:8786
      LDSFIT_TLS_CA: /secrets/ca.pem
      LDSFIT_TLS_CERT: /secrets/member.pem
    # As much as a worker, since it refuses fits by its own limit.
    mem_limit: ${SERVER_MEMORY:-8g}
    healthcheck: *ready
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }
      scheduler: { condition: service_healthy }

  scheduler:
    <<: [*cluster, *ldsfit]
    command: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
      --tls-ca-file /secrets/ca.pem --tls-cert /secrets/member.pem
    volumes: ["secrets:/secrets:ro"]
    mem_limit: 1g
    healthcheck: *dask-ready

  worker:
    <<: [*cluster, *ldsfit]
    command: >-
      dask worker tls://scheduler:8786 --protocol tls --nthreads 1 --no-nanny
      --preload service.jobs.dask_worker --no-dashboard --dashboard-address 127.0.0.1:8787
      --tls-ca-file /secrets/ca.pem --tls-cert /secrets/member.pem
    volumes: ["secrets:/secrets:ro"]
    environment:
      <<: [*storage, *settings]
      # These workers share one machine, so each keeps to one core.
      LDSFIT_THREADS: ${LDSFIT_THREADS:-1}
    mem_limit: ${SERVER_MEMORY:-8g}
    healthcheck: *dask-ready
    deploy: { replicas: 2 }

  postgres:
    <<: *cluster
    image: postgres:17
    environment:
      POSTGRES_USER: ldsfit
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    volumes: ["postgres:/var/lib/postgresql/data", "secrets:/secrets:ro"]
    mem_limit: 1g
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U ldsfit
      interval: 2s
      retries: 30

  s3:
    <<: *cluster
    image: chrislusf/seaweedfs:4.18
    # Only S3 checks keys, so only S3 is open to the other containers.
    command: >-
      server -dir=/data -s3 -s3.config=/secrets/s3.json -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0
      -s3.port.iceberg=0 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=0
    # S3's gRPC port opens with it. These make it ask for a certificate that nobody has.
    environment:
      WEED_GRPC_CA: /secrets/s3-grpc-ca.pem
      WEED_GRPC_S3_CERT: /secrets/s3-grpc.pem
      WEED_GRPC_S3_KEY: /secrets/s3-grpc.pem
    volumes: ["s3:/data", "secrets:/secrets:ro"]
    mem_limit: 2g
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz
      interval: 2s
      retries: 60

volumes:
  data:
  secrets:
  postgres:
  s3:
