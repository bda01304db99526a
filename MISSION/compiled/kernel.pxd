from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef struct Team:  # one team's rows of the pool's arrays, in one env
    void* actions  # read them with `choice` or `control`
    float* obs
    float* final_obs
    float* reward  # zero when a step begins
    uint8_t* alive
    uint8_t* terminated
    uint8_t* truncated
    int n_agents
    int obs_width


cdef struct Clock:
    uint64_t stream  # all of the env's randomness
    uint64_t steps  # in this episode, the one under way included


cdef struct Env:
    Py_ssize_t index  # within the fold
    Clock* clock
    Team* teams
    float* state


cdef class Kernel:
    cdef readonly dict tables
    cdef object arrays
    cdef list buffers
    cdef Env* envs
    cdef Py_ssize_t n_envs
    cdef int n_teams, state_width, n_stats
    cdef uint64_t max_steps
    cdef uint64_t* seed
    cdef uint8_t* active
    cdef uint8_t* done
    cdef float* final_state
    cdef int32_t* rank
    cdef float* stats

    # A mission's rules.
    cdef void begin(self, Env* env) noexcept nogil
    cdef bint advance(self, Env* env) noexcept nogil
    cdef void observe(self, Env* env) noexcept nogil
    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil

    # Its memory.
    cdef void* table(self, str name, Py_ssize_t rows, dict fields, size_t size) except NULL
    cdef void* scratch(self, size_t size) except NULL

    cdef void _bind(self) except *
    cdef void _clear_outcomes(self) noexcept nogil
    cdef void _start_episode(self, Env* env) noexcept nogil
    cdef void _end_episode(self, Env* env, bint terminal) noexcept nogil


cdef enum:  # as in UTIL.arrays
    WON = 0
    LOST = 1


cdef inline int choice(Team* team, int index, int n_choices) noexcept nogil:
    """A discrete action; one that is out of range counts as 0."""
    cdef int chosen = (<int32_t*>team.actions)[index]
    return chosen if 0 <= chosen < n_choices else 0


cdef inline double control(Team* team, int index, double limit) noexcept nogil:
    """A continuous action within plus or minus `limit`; NaN counts as 0."""
    cdef double value = (<float*>team.actions)[index]
    return clip(value, -limit, limit) if value == value else 0


cdef inline void pay_all(Team* team, float reward) noexcept nogil:
    cdef int agent
    for agent in range(team.n_agents):
        team.reward[agent] += reward


cdef inline double clip(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double uniform(Env* env, double low, double high) noexcept nogil:
    """The next number of the env's own SplitMix64 stream, in [low, high)."""
    env.clock.stream += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = env.clock.stream
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    bits ^= bits >> 31
    return low + (high - low) * ((bits >> 11) / 9007199254740992.0)
