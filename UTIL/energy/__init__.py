"""What a run costs: CPU and GPU time, memory, energy and carbon."""

from UTIL.energy.carbon import check_country
from UTIL.energy.meter import Meter, add_readings

__all__ = ["Meter", "add_readings", "check_country"]
