# docs/kubernetes.md explains how to install this chart. The first three values are required.

# Selfwright's own image, built from deploy/Dockerfile, as the nodes pull it.
# Give each version a new tag, or name its digest.
image: ""

# Where build machines push agents' images, and the nodes pull them from. It is their
# SELFWRIGHT_REGISTRY too, such as registry.example.com:5000/selfwright.
registry: ""

# The name of a Secret with the model's key and the chat tokens. Only the bot gets it.
# The file has a NAME=VALUE on each line, without quotes.
#   kubectl create secret generic keys --from-env-file keys.env
keysSecret: ""

# The name of a Secret with the registry's login. Put one in the agents' namespace too.
pullSecret: ""

# Any other settings from docs/settings.md, for the bot and the workers. Keep secrets out of here.
settings: {}
#  SELFWRIGHT_MODE: team
#  SELFWRIGHT_ADMINS: slack:U02AB

# The name of a ConfigMap whose key ca-bundle.crt holds all the certificates to trust.
caBundleConfigMap: ""

agents:
  # The chart makes this namespace, and leaves it at an uninstall, since it holds the workspaces.
  # Keep all else out of it: the workers can mount any Secret there. Empty means RELEASE-agents.
  namespace: ""
  # A RuntimeClass, such as gVisor's or Kata's. Empty means the cluster's usual runtime.
  runtimeClass: ""
  # The StorageClass of workspaces. Empty means the cluster's default.
  storageClass: ""
  # A StorageClass with ReadWriteMany. Without one, private spaces have no /team.
  teamStorageClass: ""

bot:
  # Runs the pod with its volume but without the bot, for `selfwright restore`.
  paused: false
  # It holds the store and the secrets, and is left at an uninstall. SQLite needs a disk, not NFS.
  volume:
    size: 10Gi
    storageClass: ""
  # Who may read /healthz and /metrics at port 9464, as the peers of a NetworkPolicy.
  monitorFrom: []
  #  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

workers:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

redis:
  # To use a Redis of your own: the name of a Secret whose key `url` holds its URL.
  # The chart then runs none, and ignores the rest of this section.
  urlSecret: ""
  # The name of a Secret whose key `password` holds letters and digits. If empty, the chart makes
  # RELEASE-redis and keeps it at upgrades, which `helm template` and tools built on it can't do.
  passwordSecret: ""
  # Build machines are outside the cluster, and must reach Redis. It has no TLS, so expose it only
  # on a private network.
  service:
    type: ClusterIP # Or NodePort, or LoadBalancer.
    nodePort: null
    annotations: {}
  # The build machines' networks, such as 192.0.2.0/24. Only these are let in from outside.
  allowFrom: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

# Where the bot, the workers and Redis run. Agents' pods go to any node.
nodeSelector: {}
tolerations: []
