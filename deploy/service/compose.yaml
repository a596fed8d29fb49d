# Two replicas on PostgreSQL and S3, to try on one machine. They have no TLS, so they are published
# on loopback only. Build the image first: see Containerfile.
#   export KILN_TOKEN=$(openssl rand -hex 32)
#   POSTGRES_PASSWORD=... S3_SECRET=... docker compose -f deploy/service/compose.yaml up
#   kiln-admin --server 127.0.0.1:7070,127.0.0.1:7071 stats
name: kiln

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: kiln
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}

x-replica: &replica
  image: kiln
  pull_policy: never
  command:
    - --insecure
    - --admin-token-file=/run/secrets/admin-token
    - --blobs=s3://kiln
    - --s3-endpoint=http://s3:8333
  secrets: [admin-token]
  environment:
    <<: *s3-keys
    # The containers' network does not leave the machine.
    KILN_CATALOG: postgres://kiln@postgres/kiln?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  depends_on: [postgres, s3]
  # A replica exits if its storage is not there yet.
  restart: unless-stopped
  stop_grace_period: 30s

services:
  first:
    <<: *replica
    ports: ["127.0.0.1:7070:7070"]
  second:
    <<: *replica
    ports: ["127.0.0.1:7071:7070"]
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: kiln
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["catalog:/var/lib/postgresql/data"]
  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -dir=/data, -ip=s3, -volume.max=100, -master.telemetry=false]
    environment: *s3-keys
    volumes: ["blobs:/data"]
  bucket:
    image: chrislusf/seaweedfs:4.18
    # weed shell exits with 0 though a command fails, as it does until the filer is up.
    entrypoint:
      - sh
      - -c
      - printf '%s\n' 's3.bucket.create -name kiln' s3.bucket.list | weed shell -master=s3:9333 | grep 'kiln.*size:'
    depends_on: [s3]
    restart: on-failure

secrets:
  admin-token:
    environment: KILN_TOKEN

volumes:
  catalog:
  blobs:
