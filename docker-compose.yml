# One container:  docker compose up
# A cluster:      docker compose up --scale worker=4 api worker
name: ldsfit

x-ldsfit: &ldsfit
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  profiles: [cluster]
  # A Dask worker exits with status 0 when it loses its scheduler.
  restart: always
  depends_on:
    secrets: { condition: service_completed_successfully }

x-storage: &storage
  LDSFIT_SECRETS_DIR: /secrets
  LDSFIT_S3_URL: s3://ldsfit/data
  LDSFIT_S3_ENDPOINT: http://s3:8333
  LDSFIT_MAX_MEMORY: ${LDSFIT_MAX_MEMORY:-}

services:
  ldsfit:
    <<: *ldsfit
    ports: ["127.0.0.1:${LDSFIT_PORT:-8000}:8000"]
    volumes: ["data:/data"]
    environment:
      LDSFIT_API_KEYS: ${LDSFIT_API_KEYS:-}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 5m

  secrets:
    <<: *ldsfit
    profiles: [cluster]
    restart: "no"
    command: python -m service.cluster_secrets /secrets
    volumes: ["secrets:/secrets"]
    healthcheck: { disable: true }

  api:
    <<: [*cluster, *ldsfit]
    ports: ["127.0.0.1:${LDSFIT_CLUSTER_PORT:-8001}:8000"]
    volumes: ["secrets:/secrets:ro"]
    environment:
      <<: *storage
      LDSFIT_API_KEYS: ${LDSFIT_API_KEYS:-}
      LDSFIT_KEY_FILE: /secrets/api-key
      LDSFIT_SCHEDULER: tls://scheduler:8786
      LDSFIT_TLS_CA: /secrets/ca.pem
      LDSFIT_TLS_CERT: /secrets/member.pem
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_started }
      scheduler: { condition: service_started }

  scheduler:
    <<: [*cluster, *ldsfit]
    command: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /secrets/ca.pem --tls-cert /secrets/member.pem
    volumes: ["secrets:/secrets:ro"]
    healthcheck: { disable: true }

  worker:
    <<: [*cluster, *ldsfit]
    command: >-
      dask worker tls://scheduler:8786 --protocol tls --nthreads 1 --no-nanny
      --preload service.jobs.dask_worker --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /secrets/ca.pem --tls-cert /secrets/member.pem
    volumes: ["secrets:/secrets:ro"]
    environment:
      <<: *storage
      # These workers share one machine, so each keeps to one core.
      LDSFIT_THREADS: ${LDSFIT_THREADS:-1}
    healthcheck: { disable: true }
    deploy: { replicas: 2 }

  postgres:
    <<: *cluster
    image: postgres:17
    environment:
      POSTGRES_USER: ldsfit
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    volumes: ["postgres:/var/lib/postgresql/data", "secrets:/secrets:ro"]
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
    volumes: ["s3:/data", "secrets:/secrets:ro"]

volumes:
  data:
  secrets:
  postgres:
  s3:
