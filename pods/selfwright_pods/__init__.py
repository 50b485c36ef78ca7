"""What runs in a pod beside an agent, on Kubernetes. It comes from Selfwright's own image."""
