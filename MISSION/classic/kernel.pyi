from MISSION.classic.mission import ScenarioConfig
from MISSION.compiled.kernel import Kernel
from UTIL.arrays import Arrays

def make_kernel(name: str, cfg: ScenarioConfig, arrays: Arrays) -> Kernel: ...
