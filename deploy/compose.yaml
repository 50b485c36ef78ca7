# docs/deployment.md explains this file. Put changes of your own in compose.override.yaml.
name: selfwright

x-service: &service
  image: ${COMPOSE_PROJECT_NAME}-services
  pull_policy: never
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

# What the bot and the workers must agree on. A name with no value is taken from ./.env.
# Keys and tokens are not among them: the bot reads those from ./settings/.env.
x-environment: &environment
  # Agents' containers are named after this path, so each project needs its own.
  SELFWRIGHT_HOME: /data/${COMPOSE_PROJECT_NAME}
  SELFWRIGHT_SANDBOX: docker
  SELFWRIGHT_BASE_IMAGE:
  SELFWRIGHT_BUILD_NETWORK:
  SELFWRIGHT_LOG_FORMAT:
  PIP_INDEX_URL:
  PIP_EXTRA_INDEX_URL:
  NPM_CONFIG_REGISTRY:
  HTTP_PROXY:
  HTTPS_PROXY:
  ALL_PROXY:
  NO_PROXY:
  TZ:

services:
  bot:
    <<: *service
    command: [serve]
    environment:
      <<: *environment
      SELFWRIGHT_MONITOR_ADDRESS: 0.0.0.0:9464
    # It hands files to the agents' user, and reads theirs.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    volumes:
      - ./settings:/settings
      - data:/data/${COMPOSE_PROJECT_NAME}
      - agents:/data/${COMPOSE_PROJECT_NAME}/agents
      - links:/data/${COMPOSE_PROJECT_NAME}/run/links
      - redis:/redis:ro
    networks: [default, queue]
    ports: ["127.0.0.1:9464:9464"]
    healthcheck:
      test: curl --fail --silent --noproxy '*' http://$$SELFWRIGHT_MONITOR_ADDRESS/healthz
      interval: 10s
      start_period: 1m
    stop_grace_period: 30s
    depends_on: [workers]

  workers:
    <<: *service
    command: [worker]
    environment: *environment
    # They fill a server's folder as the agents' user, and remove it later.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - cache:/data/${COMPOSE_PROJECT_NAME}/cache
      - agents:/data/${COMPOSE_PROJECT_NAME}/agents:ro
      - links:/data/${COMPOSE_PROJECT_NAME}/run/links:ro
      - redis:/redis:ro
    networks: [queue]
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *service
    # The first to start builds the image of all three.
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      network: ${SELFWRIGHT_BUILD_NETWORK:-default}
      args:
        BASE_IMAGE: ${SELFWRIGHT_BASE_IMAGE:-debian:trixie-slim}
        PIP_INDEX_URL:
        PIP_EXTRA_INDEX_URL:
        HTTP_PROXY:
        HTTPS_PROXY:
        NO_PROXY:
    entrypoint: [selfwright-redis]
    user: redis
    volumes: [redis:/redis]
    networks: [queue]
    healthcheck:
      test: REDISCLI_AUTH=$$(cat /redis/password) redis-cli -h redis ping | grep PONG
      interval: 3s

volumes:
  data: # The store and the secrets
  agents: # Workspaces and drafts
  links: # Each agent's sockets
  cache: # What workers make, and can make again
  redis: # Its password

networks:
  queue: {internal: true}
