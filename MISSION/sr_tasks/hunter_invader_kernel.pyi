from MISSION.compiled.kernel import Kernel
from MISSION.sr_tasks.hunter_invader import ScenarioConfig
from UTIL.arrays import Arrays

def make_kernel(name: str, cfg: ScenarioConfig, arrays: Arrays) -> Kernel: ...
