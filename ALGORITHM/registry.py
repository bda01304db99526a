"""The built-in algorithms by short name.

`module->Name` takes its settings from the module's `NameConfig`, or else its `AlgorithmConfig`.
A `foundation` module holds settings only, and imports its learner, and so torch, on first use.
"""

ALGORITHMS = {
    "ppo": "ALGORITHM.ppo.foundation->PPO",
    "mappo": "ALGORITHM.ppo.foundation->MAPPO",
    "random": "ALGORITHM.random.foundation->Random",
    "script": "ALGORITHM.script.foundation->ScriptPlayer",
}
