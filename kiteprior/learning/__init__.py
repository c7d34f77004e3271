"""What a forecaster is asked to learn, and with which settings. Nothing here imports torch."""
