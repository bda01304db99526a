"""The rules of cargo."""

from libc.math cimport INFINITY, M_PI, cos, sin, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from MISSION.compiled.geometry cimport Bearing, bearing, shortlist_key, within
from MISSION.compiled.kernel cimport LOST, WON, Env, Kernel, Team, choice, pay_all, uniform

from MISSION.sr_tasks import cargo as rules

cdef float EXTENT = rules.EXTENT
cdef float TOUCH_RADIUS = rules.TOUCH_RADIUS
cdef float DROP_RADIUS = rules.DROP_RADIUS
cdef float RING_RADIUS = 1.0
cdef float START_RADIUS = 0.3
cdef float WALK_SPEED = 0.06
cdef float CARRY_SPEED = 0.05
cdef float LIFT_REWARD = 0.1
cdef float DELIVERY_REWARD = 0.1
cdef float WIN_REWARD = 1.0
cdef float PROGRESS_REWARD = 0.2  # for each unit of distance

cdef enum:
    FREE = -1
    N_MOVES = 9

cdef float[N_MOVES] MOVE_X = rules.MOVES[:, 0].tolist()
cdef float[N_MOVES] MOVE_Y = rules.MOVES[:, 1].tolist()


cdef struct Worker:
    float x, y  # while it is free
    int32_t cargo  # the one it has latched on to, or FREE


cdef struct Cargo:
    float x, y
    float drop_x, drop_y
    int32_t weight, carriers
    int32_t delivered


cdef struct Pull:  # on a cargo: where it should go, and the sum of its carriers' headings
    Bearing to_drop
    float x, y


cdef struct OwnView:
    float waiting, carrying, delivered
    Bearing to_drop


cdef struct CargoView:
    float present
    Bearing bearing
    float missing  # carriers, as a share of the mean weight


cdef struct CargoState:
    float x, y
    Bearing to_drop
    float missing, delivered


cdef Worker WORKER
cdef Cargo CARGO


cdef inline Bearing to_drop(Cargo* cargo) noexcept nogil:
    return bearing(cargo.drop_x - cargo.x, cargo.drop_y - cargo.y)


cdef inline bint is_open(Cargo* cargo) noexcept nogil:
    return cargo.carriers < cargo.weight


cdef inline bint is_carried(Cargo* cargo) noexcept nogil:
    return not is_open(cargo) and not cargo.delivered


cdef class CargoKernel(Kernel):
    cdef int n_worker, n_cargo, total_weight
    cdef float shaping
    cdef Worker* workers
    cdef Cargo* cargos
    cdef Pull* pulls
    cdef OwnView* own_views
    cdef int* open
    cdef uint64_t* keys
    cdef int* spots
    cdef double* shares

    def __init__(self, cfg, arrays):
        super().__init__(arrays, cfg.MaxEpisodeStep)
        self.n_worker, self.n_cargo = cfg.n_worker, cfg.n_cargo
        self.total_weight = cfg.total_weight()
        self.shaping = PROGRESS_REWARD if cfg.reward_shaping else 0
        self.workers = <Worker*>self.table("workers", self.n_worker, WORKER, sizeof(Worker))
        self.cargos = <Cargo*>self.table("cargos", self.n_cargo, CARGO, sizeof(Cargo))
        self.pulls = <Pull*>self.scratch(self.n_cargo * sizeof(Pull))
        self.own_views = <OwnView*>self.scratch(self.n_cargo * sizeof(OwnView))
        self.open = <int*>self.scratch(self.n_cargo * sizeof(int))
        self.keys = <uint64_t*>self.scratch(self.n_cargo * sizeof(uint64_t))
        self.spots = <int*>self.scratch(2 * self.n_cargo * sizeof(int))
        self.shares = <double*>self.scratch(self.n_cargo * sizeof(double))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef Worker* workers = self.workers + env.index * self.n_worker
        cdef Cargo* cargos = self.cargos + env.index * self.n_cargo
        cdef double radius, angle
        cdef int w
        for w in range(self.n_worker):
            radius = START_RADIUS * sqrt(uniform(env, 0, 1))
            angle = uniform(env, 0, 2 * M_PI)
            workers[w] = Worker(radius * cos(angle), radius * sin(angle), FREE)
        memset(cargos, 0, self.n_cargo * sizeof(Cargo))
        self.deal_spots(env, cargos)
        self.deal_weights(env, cargos)

    cdef void deal_spots(self, Env* env, Cargo* cargos) noexcept nogil:
        cdef double first = uniform(env, 0, 2 * M_PI), gap = M_PI / self.n_cargo, angle
        cdef int spot, other, c
        for spot in range(2 * self.n_cargo):  # an inside-out shuffle
            other = <int>uniform(env, 0, spot + 1)
            self.spots[spot] = self.spots[other]
            self.spots[other] = spot
        for c in range(self.n_cargo):
            angle = first + gap * self.spots[2 * c]
            cargos[c].x, cargos[c].y = RING_RADIUS * cos(angle), RING_RADIUS * sin(angle)
            angle = first + gap * self.spots[2 * c + 1]
            cargos[c].drop_x, cargos[c].drop_y = RING_RADIUS * cos(angle), RING_RADIUS * sin(angle)

    cdef void deal_weights(self, Env* env, Cargo* cargos) noexcept nogil:
        """One each, and the rest by random shares. Rounding running totals keeps the sum exact."""
        cdef int rest = self.total_weight - self.n_cargo, dealt = 0, due, c
        cdef double total = 0
        for c in range(self.n_cargo):
            total += uniform(env, 0.5, 1.5)
            self.shares[c] = total
        for c in range(self.n_cargo):
            due = <int>(rest * self.shares[c] / total + 0.5)
            cargos[c].weight = 1 + due - dealt
            dealt = due

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Worker* workers = self.workers + env.index * self.n_worker
        cdef Cargo* cargos = self.cargos + env.index * self.n_cargo
        cdef Team* team = env.teams
        cdef int deliveries = self.carry(team, workers, cargos)
        cdef int lifts = self.walk(team, workers, cargos)
        cdef bint won = self.count_delivered(cargos) == self.n_cargo
        pay_all(team, LIFT_REWARD * lifts + DELIVERY_REWARD * deliveries + WIN_REWARD * won)
        return won

    cdef int carry(self, Team* team, Worker* workers, Cargo* cargos) noexcept nogil:
        """Move each lifted cargo along its carriers' mean heading, and count the new deliveries."""
        cdef int w, c, move, deliveries = 0
        cdef Pull* pull
        cdef Cargo* cargo
        for c in range(self.n_cargo):
            self.pulls[c] = Pull(to_drop(&cargos[c]), 0, 0)
        for w in range(self.n_worker):
            if workers[w].cargo != FREE and is_carried(&cargos[workers[w].cargo]):
                pull, move = &self.pulls[workers[w].cargo], choice(team, w, N_MOVES)
                pull.x += MOVE_X[move]
                pull.y += MOVE_Y[move]
                team.reward[w] = self.shaping * CARRY_SPEED * (
                    MOVE_X[move] * pull.to_drop.x + MOVE_Y[move] * pull.to_drop.y
                )
        for c in range(self.n_cargo):
            cargo, pull = &cargos[c], &self.pulls[c]
            if is_carried(cargo):
                cargo.x = within(cargo.x + CARRY_SPEED * pull.x / cargo.weight, EXTENT)
                cargo.y = within(cargo.y + CARRY_SPEED * pull.y / cargo.weight, EXTENT)
                cargo.delivered = to_drop(cargo).distance < DROP_RADIUS
                deliveries += cargo.delivered
        return deliveries

    cdef int walk(self, Team* team, Worker* workers, Cargo* cargos) noexcept nogil:
        """In turn, free workers move and latch on to an open cargo they touch. Count the lifts."""
        cdef int w, move, nearest, lifts = 0
        cdef float before, after
        cdef Worker* worker
        for w in range(self.n_worker):
            worker = &workers[w]
            if worker.cargo != FREE:
                continue
            move = choice(team, w, N_MOVES)
            self.nearest_open(worker, cargos, &before)
            worker.x = within(worker.x + WALK_SPEED * MOVE_X[move], EXTENT)
            worker.y = within(worker.y + WALK_SPEED * MOVE_Y[move], EXTENT)
            nearest = self.nearest_open(worker, cargos, &after)
            if nearest == FREE:
                continue
            team.reward[w] = self.shaping * (before - after)
            if after < TOUCH_RADIUS:
                worker.cargo = nearest
                cargos[nearest].carriers += 1
                lifts += not is_open(&cargos[nearest])
        return lifts

    cdef int nearest_open(self, Worker* worker, Cargo* cargos, float* distance) noexcept nogil:
        cdef int c, nearest = FREE
        cdef float least = INFINITY, x, y, squared
        for c in range(self.n_cargo):
            if is_open(&cargos[c]):
                x, y = cargos[c].x - worker.x, cargos[c].y - worker.y
                squared = x * x + y * y
                nearest += (c - nearest) * (squared < least)  # a branch here is often guessed wrong
                least = min(least, squared)
        distance[0] = sqrt(least)
        return nearest

    cdef int count_delivered(self, Cargo* cargos) noexcept nogil:
        cdef int c, count = 0
        for c in range(self.n_cargo):
            count += cargos[c].delivered
        return count

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Worker* workers = self.workers + env.index * self.n_worker
        cdef Cargo* cargos = self.cargos + env.index * self.n_cargo
        cdef CargoState* state = <CargoState*>env.state
        cdef Team* team = env.teams
        cdef OwnView* own
        cdef Cargo* cargo
        cdef int w, c, n_open = 0
        for c in range(self.n_cargo):
            cargo = &cargos[c]
            state[c] = CargoState(
                cargo.x, cargo.y, to_drop(cargo), self.missing(cargo), cargo.delivered
            )
            self.own_views[c] = OwnView(
                is_open(cargo), is_carried(cargo), cargo.delivered, state[c].to_drop
            )
            if is_open(cargo):
                self.open[n_open] = c
                n_open += 1
        memset(team.obs, 0, sizeof(float) * self.n_worker * team.obs_width)
        for w in range(self.n_worker):
            own = <OwnView*>(team.obs + w * team.obs_width)
            if workers[w].cargo == FREE:
                self.see_open_cargos(&workers[w], state, n_open, <CargoView*>(own + 1))
            else:
                own[0] = self.own_views[workers[w].cargo]

    cdef void see_open_cargos(
        self, Worker* worker, CargoState* state, int n_open, CargoView* slots
    ) noexcept nogil:
        """Nearest first. Counting the nearer ones sorts a few cargos with no branch."""
        cdef CargoState* cargo
        cdef float x, y
        cdef int c, other, place
        for c in range(n_open):
            x, y = state[self.open[c]].x - worker.x, state[self.open[c]].y - worker.y
            self.keys[c] = shortlist_key(x * x + y * y, c)
        for c in range(n_open):
            cargo, place = &state[self.open[c]], 0
            for other in range(n_open):
                place += self.keys[other] < self.keys[c]
            slots[place] = CargoView(
                1, bearing(cargo.x - worker.x, cargo.y - worker.y), cargo.missing
            )

    cdef float missing(self, Cargo* cargo) noexcept nogil:
        return (cargo.weight - cargo.carriers) * <float>self.n_cargo / self.total_weight

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        cdef Cargo* cargos = self.cargos + env.index * self.n_cargo
        cdef int c, lifted = 0
        for c in range(self.n_cargo):
            lifted += not is_open(&cargos[c])
        rank[0] = WON if self.count_delivered(cargos) == self.n_cargo else LOST
        stats[0] = lifted
        stats[1] = self.count_delivered(cargos)


def make_kernel(name, cfg, arrays):
    return CargoKernel(cfg, arrays)
