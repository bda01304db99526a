"""What the Cython missions share, so that each states only its own rules."""
