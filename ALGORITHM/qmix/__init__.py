"""VDN and QMIX: a team's value, made of its agents' values."""
