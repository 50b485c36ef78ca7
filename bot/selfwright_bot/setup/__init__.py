"""`selfwright init` and `selfwright doctor`, and the checks that they share."""
