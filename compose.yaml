# The team set-up: two replicas on PostgreSQL, a Dask cluster, and nginx for TLS. See docs/deployment.md.
name: kernelsos

x-kernelsos: &kernelsos
  build: .
  restart: unless-stopped

x-replica: &replica
  <<: *kernelsos
  environment:
    KERNELSOS_PUBLIC_URL: https://${PUBLIC_HOST:?the name by which users reach this machine}/kernelsos
    KERNELSOS_API_KEY: ${KERNELSOS_API_KEY:?the operator's key}
    KERNELSOS_DATABASE_URL: postgresql://kernelsos:${POSTGRES_PASSWORD:?letters and digits}@postgres/kernelsos
    KERNELSOS_DASK_ADDRESS: tcp://scheduler:8786
    KERNELSOS_ALLOWED_TARGETS: ${KERNELSOS_ALLOWED_TARGETS:-}
    KERNELSOS_DRAIN_SECONDS: "45"
    KERNELSOS_LOG_FORMAT: json
  stop_grace_period: 60s
  networks: [front, back]
  depends_on:
    postgres:
      condition: service_healthy

services:
  replica-1: *replica
  replica-2: *replica

  postgres:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernelsos
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    networks: [back]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kernelsos]
      interval: 5s

  scheduler:
    <<: *kernelsos
    entrypoint: [dask, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    networks: [back]
    healthcheck:
      disable: true

  worker:
    <<: *kernelsos
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    deploy:
      replicas: 4
    networks: [back]
    healthcheck:
      disable: true

  nginx:
    image: docker.io/library/nginx:stable
    restart: unless-stopped
    ports: ["443:443"]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ${TLS_DIR:?a directory with certificate.pem and key.pem}:/etc/nginx/tls:ro
    networks: [front]
    depends_on: [replica-1, replica-2]

networks:
  front:
  back:
    internal: true # Dask runs whatever code it is sent, so only the replicas may reach it

volumes:
  database:
