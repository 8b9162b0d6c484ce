# A store and a runner. docs/operating.md says how to use them.
services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password and set POSTGRES_PASSWORD}
    # A parallel HNSW build takes all of maintenance_work_mem from /dev/shm, which is 64MB by default.
    shm_size: 5gb
    ports:
      - 127.0.0.1:${PGDYNO_PORT:-54329}:5432
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the image's first, temporary server listens on the socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped

  runner:
    build: .
    environment:
      PGDYNO_DB: postgres://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

volumes:
  data:
