"""The knee model: its networks, clean-up, verdict and adapting."""
