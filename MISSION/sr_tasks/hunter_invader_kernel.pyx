"""The rules of hunter_invader."""

from libc.math cimport INFINITY, M_PI, cos, sin, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from MISSION.compiled.geometry cimport NEAREST, NOBODY, Shortlist, listed, offer, shortlist, within
from MISSION.compiled.kernel cimport LOST, WON, Env, Kernel, Team, choice, pay_all, uniform

from MISSION.sr_tasks import hunter_invader as rules

cdef float EXTENT = rules.EXTENT
cdef float CATCH_RADIUS = rules.CATCH_RADIUS
cdef float LANDMARK_RADIUS = rules.LANDMARK_RADIUS
cdef int HUNTERS_NEEDED = rules.HUNTERS_NEEDED
cdef float HUNTER_SPEED = 0.05
cdef float START_EXTENT = 0.7  # hunters start on the ground, in this square
cdef float NEAREST_START = 1.4, FARTHEST_START = 2.0  # of an invader, from its landmark
cdef float LOWEST_START = 0.25, STEEPEST_START = 1.0  # radians above the horizon
cdef float STOP_REWARD = 0.2
cdef float OUTCOME_REWARD = 1.0
cdef float PROGRESS_REWARD = 0.2  # for each unit of distance

cdef enum:
    N_MOVES = 7


cdef struct Vector:
    float x, y, z


cdef struct Invader:
    float x, y, z
    float goal_x, goal_y
    int32_t stopped


cdef struct Sighting:
    float present
    Vector direction
    float distance


cdef struct InvaderView:
    Sighting sighting
    float to_go  # its distance from its landmark
    float held  # the hunters close to it, as a share of those needed


cdef struct InvaderState:
    float present
    Vector position
    float to_go, held


cdef Vector VECTOR
cdef Invader INVADER
cdef Vector[N_MOVES] MOVES = [dict(zip("xyz", move)) for move in rules.MOVES.tolist()]


cdef inline Vector offset(Vector to, Vector origin) noexcept nogil:
    return Vector(to.x - origin.x, to.y - origin.y, to.z - origin.z)


cdef inline Vector scaled(Vector v, float scale) noexcept nogil:
    return Vector(scale * v.x, scale * v.y, scale * v.z)


cdef inline float squared(Vector v) noexcept nogil:
    return v.x * v.x + v.y * v.y + v.z * v.z


cdef inline Sighting sighting(Vector v) noexcept nogil:
    cdef float distance = sqrt(squared(v))
    return Sighting(1, scaled(v, 1 / (distance + <float>1e-12)), distance)


cdef inline Vector position(Invader* invader) noexcept nogil:
    return Vector(invader.x, invader.y, invader.z)


cdef inline Sighting course(Invader* invader) noexcept nogil:
    return sighting(offset(Vector(invader.goal_x, invader.goal_y, 0), position(invader)))


cdef class HunterInvaderKernel(Kernel):
    cdef int n_hunter, n_invader, n_landmark
    cdef float invader_speed, shaping
    cdef Vector* hunters
    cdef Invader* invaders
    cdef Vector* landmarks

    def __init__(self, cfg, arrays):
        super().__init__(arrays, cfg.MaxEpisodeStep)
        self.n_hunter, self.n_invader, self.n_landmark = cfg.n_hunter, cfg.n_invader, cfg.n_landmark
        self.invader_speed = cfg.invader_speed
        self.shaping = PROGRESS_REWARD if cfg.reward_shaping else 0
        self.hunters = <Vector*>self.table("hunters", self.n_hunter, VECTOR, sizeof(Vector))
        self.invaders = <Invader*>self.table("invaders", self.n_invader, INVADER, sizeof(Invader))
        self.landmarks = <Vector*>self.table("landmarks", self.n_landmark, VECTOR, sizeof(Vector))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef Vector* hunters = self.hunters + env.index * self.n_hunter
        cdef Invader* invaders = self.invaders + env.index * self.n_invader
        cdef Vector* landmarks = self.landmarks + env.index * self.n_landmark
        cdef double away, around, above
        cdef Vector goal
        cdef int i
        for i in range(self.n_hunter):
            hunters[i] = on_ground(env, START_EXTENT)
        for i in range(self.n_landmark):
            landmarks[i] = on_ground(env, EXTENT - FARTHEST_START)
        for i in range(self.n_invader):
            goal = landmarks[<int>uniform(env, 0, self.n_landmark)]
            # Equal speeds keep this order, so the most urgent invader always comes first.
            away = NEAREST_START + (FARTHEST_START - NEAREST_START) * (
                uniform(env, i, i + 1) / self.n_invader
            )
            around, above = uniform(env, 0, 2 * M_PI), uniform(env, LOWEST_START, STEEPEST_START)
            invaders[i] = Invader(
                goal.x + away * cos(above) * cos(around),
                goal.y + away * cos(above) * sin(around),
                away * sin(above),
                goal.x,
                goal.y,
                False,
            )

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Vector* hunters = self.hunters + env.index * self.n_hunter
        cdef Invader* invaders = self.invaders + env.index * self.n_invader
        cdef int i, stops = 0, outcome
        cdef bint breached = False
        self.move_hunters(env.teams, hunters, invaders)
        for i in range(self.n_invader):
            if invaders[i].stopped:
                continue
            self.fly(&invaders[i])
            if self.count_close(hunters, &invaders[i]) >= HUNTERS_NEEDED:
                invaders[i].stopped = True
                stops += 1
            elif course(&invaders[i]).distance < LANDMARK_RADIUS:
                breached = True
        outcome = -1 if breached else self.count_stopped(invaders) == self.n_invader
        pay_all(env.teams, STOP_REWARD * stops + OUTCOME_REWARD * outcome)
        return outcome != 0

    cdef void move_hunters(self, Team* team, Vector* hunters, Invader* invaders) noexcept nogil:
        cdef Vector old, step
        cdef int h
        for h in range(self.n_hunter):
            old, step = hunters[h], scaled(MOVES[choice(team, h, N_MOVES)], HUNTER_SPEED)
            hunters[h] = Vector(
                within(old.x + step.x, EXTENT),
                within(old.y + step.y, EXTENT),
                max(within(old.z + step.z, EXTENT), 0),
            )
            team.reward[h] = self.shaping * (
                self.gap_to_invader(old, invaders) - self.gap_to_invader(hunters[h], invaders)
            )

    cdef void fly(self, Invader* invader) noexcept nogil:
        cdef Sighting way = course(invader)
        cdef Vector step = scaled(way.direction, min(self.invader_speed, way.distance))
        invader.x += step.x
        invader.y += step.y
        invader.z += step.z

    cdef float gap_to_invader(self, Vector hunter, Invader* invaders) noexcept nogil:
        cdef float least = INFINITY
        cdef int i
        for i in range(self.n_invader):
            if not invaders[i].stopped:
                least = min(least, squared(offset(position(&invaders[i]), hunter)))
        return sqrt(least)

    cdef int count_close(self, Vector* hunters, Invader* invader) noexcept nogil:
        cdef int h, count = 0
        for h in range(self.n_hunter):
            count += squared(offset(position(invader), hunters[h])) < CATCH_RADIUS * CATCH_RADIUS
        return count

    cdef int count_stopped(self, Invader* invaders) noexcept nogil:
        cdef int i, count = 0
        for i in range(self.n_invader):
            count += invaders[i].stopped
        return count

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Vector* hunters = self.hunters + env.index * self.n_hunter
        cdef Invader* invaders = self.invaders + env.index * self.n_invader
        cdef InvaderState* flying = <InvaderState*>env.state
        cdef Team* team = env.teams
        cdef Vector* own
        cdef InvaderView* slots
        cdef int h, i, count = 0
        memset(flying, 0, self.n_invader * sizeof(InvaderState))
        for i in range(self.n_invader):
            if not invaders[i].stopped:
                flying[count] = InvaderState(
                    1,
                    position(&invaders[i]),
                    course(&invaders[i]).distance,
                    self.count_close(hunters, &invaders[i]) / <float>HUNTERS_NEEDED,
                )
                count += 1
        memset(team.obs, 0, sizeof(float) * self.n_hunter * team.obs_width)
        for h in range(self.n_hunter):
            own = <Vector*>(team.obs + h * team.obs_width)
            own[0], slots = hunters[h], <InvaderView*>(own + 1)
            for i in range(count):
                slots[i] = InvaderView(
                    sighting(offset(flying[i].position, own[0])), flying[i].to_go, flying[i].held
                )
            self.see_mates(hunters, h, <Sighting*>(slots + self.n_invader))

    cdef void see_mates(self, Vector* hunters, int own, Sighting* slots) noexcept nogil:
        cdef Shortlist nearest = shortlist(INFINITY)
        cdef int other, place
        for other in range(self.n_hunter):
            if other != own:
                offer(&nearest, squared(offset(hunters[other], hunters[own])), other)
        for place in range(NEAREST):
            other = listed(&nearest, place)
            if other != NOBODY:
                slots[place] = sighting(offset(hunters[other], hunters[own]))

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        cdef int stopped = self.count_stopped(self.invaders + env.index * self.n_invader)
        rank[0] = WON if stopped == self.n_invader else LOST
        stats[0] = stopped


cdef Vector on_ground(Env* env, float extent) noexcept nogil:
    return Vector(uniform(env, -extent, extent), uniform(env, -extent, extent), 0)


def make_kernel(name, cfg, arrays):
    return HunterInvaderKernel(cfg, arrays)
