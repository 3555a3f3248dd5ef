# Added to compose.yaml by deploy/open. Each server gets a copy of the key that its own user can read.
services:
  postgres:
    entrypoint: [sh, -c, 'install -o postgres -m 600 /tls/* /tmp && exec docker-entrypoint.sh "$$@"', "-"]
    command: >-
      postgres -c ssl=on -c ssl_cert_file=/tmp/server.crt -c ssl_key_file=/tmp/server.key -c hba_file=/tmp/pg_hba.conf
    volumes: [./tls/server:/tls:ro]
    ports: ["${TLS_ADDRESS:?run deploy/open first}:${POSTGRES_TLS_PORT:-5433}:5432"]

  redis:
    entrypoint: [sh, -c, 'install -o redis -m 600 /tls/* /tmp && exec docker-entrypoint.sh "$$@"', "-"]
    command: >-
      redis-server --save "" --requirepass ${REDIS_PASSWORD}
      --tls-port 6380 --tls-cert-file /tmp/server.crt --tls-key-file /tmp/server.key --tls-auth-clients no
    volumes: [./tls/server:/tls:ro]
    ports: ["${TLS_ADDRESS:?run deploy/open first}:${REDIS_TLS_PORT:-6380}:6380"]
