"""Sorting an env's agents into teams."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from MISSION.adapter.driver import Agent
from UTIL.errors import SettingError


def form_teams(agents: Sequence[Agent], setting: Any) -> dict[str, list[Agent]]:
    """`setting` is None, or each team's patterns, in a list or by the team's name."""
    if setting is None:
        prefixes = dict.fromkeys(map(_prefix, agents))
        return {name: [a for a in agents if _prefix(a) == name] for name in prefixes}
    if isinstance(setting, list):
        setting = {f"team{index}": patterns for index, patterns in enumerate(setting)}
    teams = {name: _members(agents, patterns) for name, patterns in setting.items()}
    for agent in agents:
        count = sum(agent in members for members in teams.values())
        if count != 1:
            raise SettingError("teams", f"the agent {agent!r} is in {count} teams, and needs one")
    return teams


def _prefix(agent: Agent) -> str:
    return re.sub(r"[_\- ]*\d+$", "", str(agent)) or "agent"


def _members(agents: Sequence[Agent], patterns: Any) -> list[Agent]:
    members: dict[Agent, None] = {}
    for pattern in map(str, (patterns or [""]) if isinstance(patterns, list) else [patterns]):
        found = [a for a in agents if pattern == _prefix(a) or fnmatchcase(str(a), pattern)]
        if not found:
            known = ", ".join(map(str, agents[:12])) + (", ..." if len(agents) > 12 else "")
            raise SettingError("teams", f"no agent matches {pattern!r}; the env has {known}")
        members |= dict.fromkeys(found)
    return list(members)
