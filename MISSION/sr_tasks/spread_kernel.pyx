"""The rules of mpe2's simple_spread, in double precision as there."""

from libc.math cimport INFINITY, exp, fabs, log1p, sqrt
from libc.stdint cimport int32_t

from MISSION.compiled.kernel cimport Env, Kernel, Team, choice, control, uniform

from MISSION.sr_tasks import spread as rules

cdef double CONTACT = 2 * rules.AGENT_RADIUS
cdef double COVER_RADIUS = rules.COVER_RADIUS
cdef double DT = rules.DT
cdef double DAMPING = rules.DAMPING
cdef double THRUST = rules.THRUST
cdef double STIFFNESS = 100
cdef double SOFTNESS = 1e-3
cdef double FORCE_REACH = CONTACT + 30 * SOFTNESS  # beyond it, contact is below 1e-14

cdef enum:
    N_MOVES = 5

cdef double[N_MOVES] MOVE_X = rules.MOVES[:, 0].tolist()
cdef double[N_MOVES] MOVE_Y = rules.MOVES[:, 1].tolist()


cdef struct Point:
    double x, y


cdef struct Tally:
    int32_t collisions


cdef Point POINT
cdef Tally TALLY


cdef inline double squared_gap(Point a, Point b) noexcept nogil:
    return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)


cdef inline double softplus(double value) noexcept nogil:
    return max(value, 0) + log1p(exp(-fabs(value)))


cdef inline float* write_offset(float* out, Point to, Point origin, bint flag) noexcept nogil:
    out[0] = 1  # overwritten unless the row is laid out as entities
    out += flag
    out[0], out[1] = to.x - origin.x, to.y - origin.y
    return out + 2


cdef class SpreadKernel(Kernel):
    cdef int n
    cdef double local_ratio
    cdef bint continuous, as_entities
    cdef Point* positions
    cdef Point* velocities
    cdef Point* landmarks
    cdef Tally* tallies
    cdef Point* forces

    def __init__(self, cfg, arrays):
        super().__init__(arrays, cfg.MaxEpisodeStep)
        self.n, self.local_ratio = cfg.n_agent, cfg.local_ratio
        self.continuous, self.as_entities = cfg.continuous_actions, cfg.entity_observations
        self.positions = <Point*>self.table("positions", self.n, POINT, sizeof(Point))
        self.velocities = <Point*>self.table("velocities", self.n, POINT, sizeof(Point))
        self.landmarks = <Point*>self.table("landmarks", self.n, POINT, sizeof(Point))
        self.tallies = <Tally*>self.table("tally", 1, TALLY, sizeof(Tally))
        self.forces = <Point*>self.scratch(self.n * sizeof(Point))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(env.index * self.n, (env.index + 1) * self.n):
            self.positions[i] = Point(uniform(env, -1, 1), uniform(env, -1, 1))
            self.landmarks[i] = Point(uniform(env, -1, 1), uniform(env, -1, 1))
            self.velocities[i] = Point(0, 0)
        self.tallies[env.index].collisions = 0

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Point* positions = self.positions + env.index * self.n
        cdef Point* velocities = self.velocities + env.index * self.n
        cdef int i
        for i in range(self.n):
            self.forces[i] = self.thrust(env.teams, i)
        self.push_apart(positions)
        for i in range(self.n):
            positions[i].x += DT * velocities[i].x
            positions[i].y += DT * velocities[i].y
            velocities[i].x = (1 - DAMPING) * velocities[i].x + DT * self.forces[i].x
            velocities[i].y = (1 - DAMPING) * velocities[i].y + DT * self.forces[i].y
        self.pay(env, positions)
        return False

    cdef Point thrust(self, Team* team, int agent) noexcept nogil:
        cdef Point force = Point(0, 0)
        cdef double throttle
        cdef int move
        if not self.continuous:
            move = choice(team, agent, N_MOVES)
            return Point(THRUST * MOVE_X[move], THRUST * MOVE_Y[move])
        for move in range(N_MOVES):
            throttle = THRUST * max(control(team, agent * N_MOVES + move, 1), 0)
            force.x += throttle * MOVE_X[move]
            force.y += throttle * MOVE_Y[move]
        return force

    cdef void push_apart(self, Point* positions) noexcept nogil:
        cdef double squared, gap, scale, x, y
        cdef int i, j
        for i in range(1, self.n):
            for j in range(i):
                squared = squared_gap(positions[i], positions[j])
                if 0 < squared < FORCE_REACH * FORCE_REACH:
                    gap = sqrt(squared)
                    scale = STIFFNESS * SOFTNESS * softplus((CONTACT - gap) / SOFTNESS) / gap
                    x = scale * (positions[i].x - positions[j].x)
                    y = scale * (positions[i].y - positions[j].y)
                    self.forces[i] = Point(self.forces[i].x + x, self.forces[i].y + y)
                    self.forces[j] = Point(self.forces[j].x - x, self.forces[j].y - y)

    cdef void pay(self, Env* env, Point* positions) noexcept nogil:
        cdef float* reward = env.teams.reward
        cdef double uncovered = 0
        cdef int i, j
        for i in range(self.n):
            uncovered += self.gap_to_landmark(env, i)
        for i in range(self.n):
            reward[i] = -(1 - self.local_ratio) * uncovered
            for j in range(i):
                if squared_gap(positions[i], positions[j]) < CONTACT * CONTACT:
                    reward[i] -= self.local_ratio
                    reward[j] -= self.local_ratio
                    self.tallies[env.index].collisions += 1

    cdef double gap_to_landmark(self, Env* env, int landmark) noexcept nogil:
        """From the agent nearest to it."""
        cdef Py_ssize_t first = env.index * self.n, i
        cdef double least = INFINITY
        for i in range(first, first + self.n):
            least = min(least, squared_gap(self.positions[i], self.landmarks[first + landmark]))
        return sqrt(least)

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Point* positions = self.positions + env.index * self.n
        cdef Point* velocities = self.velocities + env.index * self.n
        cdef Point* landmarks = self.landmarks + env.index * self.n
        cdef float* state = env.state
        cdef float* out
        cdef Point own
        cdef int i, j
        for i in range(self.n):
            own, out = positions[i], env.teams.obs + i * env.teams.obs_width
            out[0], out[1], out[2], out[3] = velocities[i].x, velocities[i].y, own.x, own.y
            state[0], state[1], state[2], state[3] = out[0], out[1], out[2], out[3]
            state[4], state[5] = landmarks[i].x, landmarks[i].y
            state += 6
            out += 4
            for j in range(self.n):
                out = write_offset(out, landmarks[j], own, self.as_entities)
            for j in range(self.n - 1):
                out = write_offset(out, positions[j + (j >= i)], own, self.as_entities)
            # mpe2's slots for messages follow. Agents are silent, so those stay zero.

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        cdef int landmark, covered = 0
        for landmark in range(self.n):
            covered += self.gap_to_landmark(env, landmark) < COVER_RADIUS
        stats[0], stats[1] = covered, self.tallies[env.index].collisions


def make_kernel(name, cfg, arrays):
    return SpreadKernel(cfg, arrays)
