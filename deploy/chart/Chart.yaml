apiVersion: v2
name: selfwright
description: A chat assistant that extends itself, with its agents in pods
version: 0.1.0
appVersion: 0.1.0
# Agents' pods have a sidecar container.
kubeVersion: ">=1.29.0-0"
