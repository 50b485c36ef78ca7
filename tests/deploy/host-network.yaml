# For an engine that has no bridge: all on the host's network, at a loopback address of their own.
services:
  bot:
    network_mode: host
    networks: !reset []
    ports: !reset []
    extra_hosts: ["redis:${LOOPBACK}"]
    environment:
      SELFWRIGHT_MONITOR_ADDRESS: ${LOOPBACK}:9464
  workers:
    network_mode: host
    networks: !reset []
    extra_hosts: ["redis:${LOOPBACK}"]
  redis:
    network_mode: host
    networks: !reset []
    extra_hosts: ["redis:${LOOPBACK}"]
    command: [--bind, "${LOOPBACK}"]
