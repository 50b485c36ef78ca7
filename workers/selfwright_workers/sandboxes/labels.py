"""How Docker and Kubernetes tell whose a container is. Running containers carry these words."""

INSTALLATION_LABEL = "selfwright.installation"
NAME_LABEL = "selfwright.name"
SLOT_LABEL = "selfwright.slot"
BOOT_LABEL = "selfwright.boot"
