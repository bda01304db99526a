"""Parts that learners share: networks, distributions, buffers, returns."""
