"""The rules of dca. All soldiers move, and then all shots fall at once, so no team goes first."""

from libc.math cimport M_PI, cos, cosf, sin, sinf, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from MISSION.compiled.geometry cimport (
    NOBODY, Bearing, Shortlist, bearing, listed, offer, shortlist, within
)
from MISSION.compiled.kernel cimport WON, Env, Team, choice, uniform
from MISSION.dca.field cimport Field, Muster, Soldier, reach
from MISSION.dca.grid cimport Entry, Window, around, row_end, row_start

from MISSION.dca import rules

cdef float SPEED = rules.SPEED
cdef float CONE_COSINE = cos(rules.HALF_CONE)
cdef float HILL_FREQUENCY = rules.HILL_FREQUENCY
cdef int RELOAD_STEPS = rules.RELOAD_STEPS
cdef int FIRE = rules.Action.FIRE
cdef float KILL_REWARD = 1.0  # shared among those who hit
cdef float DEATH_REWARD = -1.0
cdef float WIN_REWARD = 1.0
cdef float PROGRESS_REWARD = 0.5  # for each unit of distance

cdef enum:
    N_ACTIONS = 8

cdef float[N_ACTIONS] FORWARD = (SPEED * rules.MOTIONS[:, 0]).tolist()
cdef float[N_ACTIONS] LEFTWARD = (SPEED * rules.MOTIONS[:, 1]).tolist()
cdef float[N_ACTIONS] TURN_COSINE = [cos(rules.TURN * turn) for turn in rules.MOTIONS[:, 2]]
cdef float[N_ACTIONS] TURN_SINE = [sin(rules.TURN * turn) for turn in rules.MOTIONS[:, 2]]


cdef struct Hills:
    float phase_x, phase_y


cdef Hills HILLS


cdef inline void stand(Soldier* soldier, Hills hills) noexcept nogil:
    cdef float x = HILL_FREQUENCY * soldier.x + hills.phase_x
    cdef float y = HILL_FREQUENCY * soldier.y + hills.phase_y
    soldier.height = (2 + sinf(x) + sinf(y)) / 4
    soldier.slope_x, soldier.slope_y = cosf(x), cosf(y)


cdef class DcaKernel(Field):
    cdef float jam_rate, camp_ring, camp_radius
    cdef bint shaping
    cdef Hills* hills
    cdef int* shooters
    cdef int* hits

    def __init__(self, cfg, arrays):
        super().__init__(cfg, arrays)
        self.jam_rate, self.shaping = cfg.jam_rate, cfg.reward_shaping
        self.camp_ring, self.camp_radius = rules.camps(cfg.N_AGENT_EACH_TEAM)
        self.hills = <Hills*>self.table("hills", 1, HILLS, sizeof(Hills))
        self.shooters = <int*>self.scratch(self.n_soldiers * sizeof(int))
        self.hits = <int*>self.scratch(self.n_soldiers * sizeof(int))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef Soldier* soldiers = self.soldiers + env.index * self.n_soldiers
        cdef double first_camp = uniform(env, 0, 2 * M_PI)
        cdef int team, i
        self.hills[env.index] = Hills(uniform(env, 0, 2 * M_PI), uniform(env, 0, 2 * M_PI))
        memset(soldiers, 0, self.n_soldiers * sizeof(Soldier))
        for team in range(self.n_teams):
            for i in range(self.firsts[team], self.firsts[team + 1]):
                soldiers[i].team, soldiers[i].alive, soldiers[i].target = team, True, NOBODY
                self.deploy(env, &soldiers[i], first_camp + 2 * M_PI * team / self.n_teams)

    cdef void deploy(self, Env* env, Soldier* soldier, double camp) noexcept nogil:
        """Somewhere in its team's camp, facing roughly inwards."""
        cdef double radius = self.camp_radius * sqrt(uniform(env, 0, 1))
        cdef double angle = uniform(env, 0, 2 * M_PI)
        cdef double heading = camp + M_PI + uniform(env, -0.5, 0.5)
        soldier.x = self.camp_ring * cos(camp) + radius * cos(angle)
        soldier.y = self.camp_ring * sin(camp) + radius * sin(angle)
        soldier.ahead_x, soldier.ahead_y = cos(heading), sin(heading)
        stand(soldier, self.hills[env.index])

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Soldier* soldiers = self.soldiers + env.index * self.n_soldiers
        cdef int i, action, team, n_shooters = 0, teams_left = 0
        cdef Soldier* soldier
        for i in range(self.n_soldiers):
            soldier = &soldiers[i]
            soldier.target = NOBODY
            if not soldier.alive:
                continue
            action = choice(&env.teams[soldier.team], i - self.firsts[soldier.team], N_ACTIONS)
            self.move(soldier, action, self.hills[env.index])
            soldier.jammed = uniform(env, 0, 1) < self.jam_rate
            if action == FIRE and soldier.reload == 0:
                soldier.reload = RELOAD_STEPS
                self.shooters[n_shooters] = i
                n_shooters += 1
            else:
                soldier.reload = max(soldier.reload - 1, 0)
        self.survey(soldiers)
        if self.shaping:
            self.pay_progress(env, soldiers)
        self.fire(env, soldiers, n_shooters)
        for team in range(self.n_teams):
            teams_left += self.musters[team].count > 0
        if teams_left > 1 and env.clock.steps < self.max_steps:
            return False
        self.pay_winners(env, soldiers)
        return True  # the clock is part of the game, and soldiers see it: no future is cut off

    cdef void move(self, Soldier* soldier, int action, Hills hills) noexcept nogil:
        cdef float x = soldier.ahead_x, y = soldier.ahead_y
        cdef float forward = FORWARD[action], leftward = LEFTWARD[action]
        cdef float to_x = within(soldier.x + forward * x - leftward * y, self.extent)
        cdef float to_y = within(soldier.y + forward * y + leftward * x, self.extent)
        soldier.ahead_x = TURN_COSINE[action] * x - TURN_SINE[action] * y
        soldier.ahead_y = TURN_COSINE[action] * y + TURN_SINE[action] * x
        soldier.step_x, soldier.step_y = to_x - soldier.x, to_y - soldier.y
        soldier.x, soldier.y = to_x, to_y
        stand(soldier, hills)

    cdef void pay_progress(self, Env* env, Soldier* soldiers) noexcept nogil:
        cdef Muster enemies
        cdef Bearing way
        cdef float progress
        cdef int i
        for i in range(self.n_soldiers):
            if soldiers[i].alive:
                enemies = self.enemies_of(&soldiers[i])
                way = bearing(enemies.x, enemies.y)
                progress = way.x * soldiers[i].step_x + way.y * soldiers[i].step_y
                self.pay(env, soldiers, i, PROGRESS_REWARD * progress)

    cdef void fire(self, Env* env, Soldier* soldiers, int n_shooters) noexcept nogil:
        cdef int shot, i, target
        memset(self.hits, 0, self.n_soldiers * sizeof(int))
        for shot in range(n_shooters):
            i = self.shooters[shot]
            target = soldiers[i].target = self.first_in_cone(&soldiers[i])
            if target != NOBODY:
                self.hits[target] += 1
        for shot in range(n_shooters):
            i = self.shooters[shot]
            target = soldiers[i].target
            if target != NOBODY:
                self.pay(env, soldiers, i, KILL_REWARD / self.hits[target])
                if soldiers[target].alive:
                    self.kill(env, soldiers, target)

    cdef int first_in_cone(self, Soldier* shooter) noexcept nogil:
        cdef Window window = around(self.grids, shooter.x, shooter.y, reach(shooter))
        cdef Shortlist found = shortlist(reach(shooter))
        cdef float x, y, squared
        cdef Entry* entry
        cdef int team, row
        for team in range(self.n_teams):
            if team == shooter.team:
                continue
            for row in range(window.bottom, window.top + 1):
                entry = row_start(&self.grids[team], window, row)
                while entry < row_end(&self.grids[team], window, row):
                    x, y = entry.x - shooter.x, entry.y - shooter.y
                    squared = x * x + y * y
                    if x * shooter.ahead_x + y * shooter.ahead_y >= CONE_COSINE * sqrt(squared):
                        offer(&found, squared, entry.index)
                    entry += 1
        return listed(&found, 0)

    cdef void kill(self, Env* env, Soldier* soldiers, int victim) noexcept nogil:
        cdef int side = soldiers[victim].team, agent = victim - self.firsts[side]
        cdef Team* team = &env.teams[side]
        soldiers[victim].alive = False
        self.musters[side].count -= 1
        self.pay(env, soldiers, victim, DEATH_REWARD)
        team.terminated[agent] = True
        memset(team.final_obs + agent * team.obs_width, 0, team.obs_width * sizeof(float))

    cdef void pay_winners(self, Env* env, Soldier* soldiers) noexcept nogil:
        cdef int team, i
        for team in range(self.n_teams):
            if self.place(team) == WON:
                for i in range(self.firsts[team], self.firsts[team + 1]):
                    self.pay(env, soldiers, i, WIN_REWARD * soldiers[i].alive)

    cdef void pay(self, Env* env, Soldier* soldiers, int i, float reward) noexcept nogil:
        env.teams[soldiers[i].team].reward[i - self.firsts[soldiers[i].team]] += reward

    cdef int place(self, int team) noexcept nogil:
        """How many others are at least as large, so that a shared lead is no win."""
        cdef int other, as_large = 0
        for other in range(self.n_teams):
            as_large += other != team and self.musters[other].count >= self.musters[team].count
        return as_large

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        cdef int team
        for team in range(self.n_teams):
            rank[team], stats[team] = self.place(team), self.musters[team].count


def make_kernel(name, cfg, arrays):
    return DcaKernel(cfg, arrays)
