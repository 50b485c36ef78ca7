"""What every layer may use: errors, settings and background tasks."""
