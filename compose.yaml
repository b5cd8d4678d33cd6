# See docs/compose.md. Other services in this file reach the gateway at gateway:2525, with no sign-in.
name: agent-mail

services:
  gateway:
    build: .
    # This user must be able to write to ./certs.
    user: "${GATEWAY_UID:-1000}:${GATEWAY_GID:-1000}"
    init: true
    restart: unless-stopped
    stop_grace_period: 45s
    environment:
      AGENT_MAIL_SERVER_TRUSTED_NETWORKS: &subnet 172.29.25.0/24
      AGENT_MAIL_TLS_NAMES: gateway
      AGENT_MAIL_TLS_DIRECTORY: /certs
      AGENT_MAIL_NATS_URL: ${AGENT_MAIL_NATS_URL:-}
    volumes:
      - home:/data
      - ./certs:/certs
    ports:
      - 127.0.0.1:2525:2525
      - 127.0.0.1:2465:2465
      - 127.0.0.1:1143:1143
      - 127.0.0.1:1993:1993
      - 127.0.0.1:8765:8765

  nats:
    profiles: [nats]
    image: nats:2.10-alpine
    command: [--jetstream, --store_dir, /data]
    restart: unless-stopped
    volumes:
      - nats:/data
    ports:
      - 127.0.0.1:4222:4222

networks:
  default:
    ipam:
      config:
        - subnet: *subnet

volumes:
  home:
  nats:
