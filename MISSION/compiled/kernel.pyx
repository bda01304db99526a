"""The loop over a fold's envs: pausing, time limits, final arrays, restarts and saved state."""

from libc.string cimport memcpy, memset

import numpy as np

from UTIL.arrays import UNRANKED

cdef int32_t NO_RANK = UNRANKED
cdef Clock CLOCK


cdef char* address(array) except NULL:
    if not array.flags.c_contiguous:
        raise ValueError("a compiled mission needs contiguous arrays")
    return <char*><size_t>array.ctypes.data


cdef class Kernel:
    """A subclass declares its tables in `__init__` and overrides the four rules."""

    def __init__(self, arrays, max_steps):
        self.arrays = arrays  # keeps the memory behind the pointers alive
        self.tables = {}
        self.buffers = []
        self.max_steps = min(max_steps, 2**63)
        self.n_envs, self.n_teams = arrays.rank.shape
        self.state_width = arrays.state.shape[1]
        self.n_stats = arrays.stats.shape[1]
        self.seed = <uint64_t*>address(arrays.seed)
        self.active = <uint8_t*>address(arrays.active)
        self.done = <uint8_t*>address(arrays.done)
        self.final_state = <float*>address(arrays.final_state)
        self.rank = <int32_t*>address(arrays.rank)
        self.stats = <float*>address(arrays.stats)
        self._bind()

    cdef void begin(self, Env* env) noexcept nogil:
        """Fill the env's tables for a new episode."""

    cdef bint advance(self, Env* env) noexcept nogil:
        """Apply the actions and pay the rewards. True if the episode is over by the rules."""
        return False

    cdef void observe(self, Env* env) noexcept nogil:
        """Write `obs` and `state` from the tables alone; where agents can die, `alive` too."""

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        """Write each team's place, if the mission has winners, and the episode's statistics."""

    cdef void* table(self, str name, Py_ssize_t rows, dict fields, size_t size) except NULL:
        """Structs [env, rows] that are saved with the fold and readable as numpy records.

        Pass any one struct as `fields`. Its members must be numbers, all of one size.
        """
        width = size // len(fields)
        kinds = {key: "f" if isinstance(value, float) else "i" for key, value in fields.items()}
        record = [(key, f"{kind}{width}") for key, kind in kinds.items()]
        self.tables[name] = np.zeros((self.n_envs, rows), record)
        return address(self.tables[name])

    cdef void* scratch(self, size_t size) except NULL:
        """Working memory that all envs share, and that is not saved."""
        self.buffers.append(np.zeros(size // 8 + 1, np.uint64))
        return address(self.buffers[len(self.buffers) - 1])

    def reset(self):
        cdef Py_ssize_t index
        with nogil:
            self._clear_outcomes()
            for index in range(self.n_envs):
                self.envs[index].clock.stream = self.seed[index]
                self._start_episode(&self.envs[index])

    def step(self):
        cdef Py_ssize_t index
        cdef Env* env
        cdef bint terminal
        with nogil:
            self._clear_outcomes()
            for index in range(self.n_envs):
                if not self.active[index]:
                    continue
                env = &self.envs[index]
                env.clock.steps += 1
                terminal = self.advance(env)
                self.observe(env)
                if terminal or env.clock.steps >= self.max_steps:
                    self._end_episode(env, terminal)
                    self._start_episode(env)

    def refresh(self):
        """Write what agents see anew, after the tables were changed from outside."""
        cdef Py_ssize_t index
        for team in self.arrays.teams:
            team.alive[:] = True
        for index in range(self.n_envs):
            self.observe(&self.envs[index])

    cdef void _bind(self) except *:
        """Work out every env's pointers once, so that a step touches no Python object."""
        cdef Clock* clocks = <Clock*>self.table("clock", 1, CLOCK, sizeof(Clock))
        cdef Team* teams = <Team*>self.scratch(self.n_envs * self.n_teams * sizeof(Team))
        cdef float* state = <float*>address(self.arrays.state)
        cdef Py_ssize_t index, first, action_bytes
        cdef int side
        cdef Team whole
        self.envs = <Env*>self.scratch(self.n_envs * sizeof(Env))
        for index in range(self.n_envs):
            self.envs[index] = Env(
                index,
                clocks + index,
                teams + index * self.n_teams,
                state + index * self.state_width,
            )
        for side, team in enumerate(self.arrays.teams):
            whole = Team(
                address(team.actions),
                <float*>address(team.obs),
                <float*>address(team.final_obs),
                <float*>address(team.reward),
                <uint8_t*>address(team.alive),
                <uint8_t*>address(team.terminated),
                <uint8_t*>address(team.truncated),
                team.obs.shape[1],
                team.obs.shape[2],
            )
            action_bytes = team.actions.shape[2] * team.actions.itemsize
            for index in range(self.n_envs):
                first = index * whole.n_agents
                self.envs[index].teams[side] = Team(
                    <char*>whole.actions + first * action_bytes,
                    whole.obs + first * whole.obs_width,
                    whole.final_obs + first * whole.obs_width,
                    whole.reward + first,
                    whole.alive + first,
                    whole.terminated + first,
                    whole.truncated + first,
                    whole.n_agents,
                    whole.obs_width,
                )

    cdef void _clear_outcomes(self) noexcept nogil:
        cdef int side
        cdef Team* first
        memset(self.done, 0, self.n_envs)
        for side in range(self.n_teams):
            first = &self.envs[0].teams[side]  # the other envs' rows follow it
            memset(first.reward, 0, self.n_envs * first.n_agents * sizeof(float))
            memset(first.terminated, 0, self.n_envs * first.n_agents)
            memset(first.truncated, 0, self.n_envs * first.n_agents)

    cdef void _start_episode(self, Env* env) noexcept nogil:
        cdef int side
        env.clock.steps = 0
        for side in range(self.n_teams):
            memset(env.teams[side].alive, 1, env.teams[side].n_agents)
        self.begin(env)
        self.observe(env)

    cdef void _end_episode(self, Env* env, bint terminal) noexcept nogil:
        cdef int32_t* rank = self.rank + env.index * self.n_teams
        cdef float* stats = self.stats + env.index * self.n_stats
        cdef int side, agent
        cdef Team* team
        cdef uint8_t* ending
        for side in range(self.n_teams):
            team = &env.teams[side]
            ending = team.terminated if terminal else team.truncated
            for agent in range(team.n_agents):
                ending[agent] |= team.alive[agent]
            memcpy(team.final_obs, team.obs, sizeof(float) * team.n_agents * team.obs_width)
            rank[side] = NO_RANK
        memcpy(
            self.final_state + env.index * self.state_width,
            env.state,
            sizeof(float) * self.state_width,
        )
        self.done[env.index] = True
        self.conclude(env, rank, stats)
