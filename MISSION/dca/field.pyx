"""Who stands where in dca, and what each soldier sees of it. The rules are in kernel.pyx."""

from libc.string cimport memset

from MISSION.compiled.geometry cimport NEAREST, NOBODY, Bearing, bearing, listed, offer, shortlist
from MISSION.compiled.kernel cimport Team
from MISSION.dca.grid cimport Window, around, fill, row_end, row_start

from MISSION.dca import rules

cdef float SIGHT = rules.SIGHT
cdef float RANGE = rules.RANGE
cdef float RANGE_FROM_HEIGHT = rules.RANGE_FROM_HEIGHT
cdef float SPEED = rules.SPEED
cdef float RELOAD_STEPS = rules.RELOAD_STEPS
cdef float CELL = SIGHT / 4


cdef struct OwnView:  # directions are the soldier's own: x ahead, y to the left
    float reach, reload, jammed
    float slope_x, slope_y
    float middle_x, middle_y  # of the field
    Bearing enemy_centre
    float friends_left, enemies_left, time_left


cdef struct EnemyView:
    float present
    Bearing bearing
    float facing  # 1 if it looks straight at this soldier
    float closing  # 1 if its last step was straight at this soldier
    float reach, reload


cdef struct FriendView:
    float present
    Bearing bearing


cdef struct TeamState:
    float share_alive, x, y, height


cdef Soldier SOLDIER


cdef float reach(Soldier* soldier) noexcept nogil:
    return RANGE + RANGE_FROM_HEIGHT * soldier.height


cdef inline float forwards(Soldier* own, float x, float y) noexcept nogil:
    return x * own.ahead_x + y * own.ahead_y


cdef inline float leftwards(Soldier* own, float x, float y) noexcept nogil:
    return y * own.ahead_x - x * own.ahead_y


cdef inline Bearing as_seen(Soldier* own, Bearing way, float unit) noexcept nogil:
    return Bearing(forwards(own, way.x, way.y), leftwards(own, way.x, way.y), way.distance / unit)


cdef inline EnemyView enemy_view(Soldier* own, Soldier* enemy) noexcept nogil:
    cdef Bearing way = bearing(enemy.x - own.x, enemy.y - own.y)
    return EnemyView(
        1,
        as_seen(own, way, RANGE),
        -forwards(enemy, way.x, way.y),
        -(way.x * enemy.step_x + way.y * enemy.step_y) / SPEED,
        reach(enemy) / RANGE,
        enemy.reload / RELOAD_STEPS,
    )


cdef inline FriendView friend_view(Soldier* own, Soldier* other) noexcept nogil:
    return FriendView(1, as_seen(own, bearing(other.x - own.x, other.y - own.y), RANGE))


cdef class Field(Kernel):
    def __init__(self, cfg, arrays):
        super().__init__(arrays, cfg.MaxEpisodeStep)
        sizes = cfg.N_AGENT_EACH_TEAM
        self.n_soldiers, self.extent = sum(sizes), rules.extent(sizes)
        self.soldiers = <Soldier*>self.table("soldiers", self.n_soldiers, SOLDIER, sizeof(Soldier))
        self.firsts = <int*>self.scratch((self.n_teams + 1) * sizeof(int))
        self.grids = <Grid*>self.scratch(self.n_teams * sizeof(Grid))
        self.musters = <Muster*>self.scratch(self.n_teams * sizeof(Muster))
        self.unsorted = <Entry*>self.scratch(self.n_soldiers * sizeof(Entry))
        cdef int team, side = <int>(2 * self.extent / CELL) + 1
        for team in range(self.n_teams):
            self.firsts[team + 1] = self.firsts[team] + sizes[team]
            self.grids[team] = Grid(
                self.extent,
                1 / CELL,
                side,
                <int32_t*>self.scratch((side * side + 2) * sizeof(int32_t)),
                <Entry*>self.scratch(sizes[team] * sizeof(Entry)),
            )

    cdef void survey(self, Soldier* soldiers) noexcept nogil:
        """Bring the grids and the musters up to date for one env."""
        cdef int team, i, count
        cdef Muster total
        for team in range(self.n_teams):
            count, total = 0, Muster(0, 0, 0, 0)
            for i in range(self.firsts[team], self.firsts[team + 1]):
                if soldiers[i].alive:
                    self.unsorted[count] = Entry(soldiers[i].x, soldiers[i].y, i)
                    count += 1
                    total.x += soldiers[i].x
                    total.y += soldiers[i].y
                    total.height += soldiers[i].height
            total.count = count
            self.musters[team] = total
            fill(&self.grids[team], self.unsorted, count)

    cdef Shortlist nearest(self, Soldier* soldiers, int own, bint hostile) noexcept nogil:
        """The nearest enemies or friends in sight. In a crowd, a short look finds them all."""
        cdef Shortlist found = look(self, soldiers, own, hostile, SIGHT / 3)
        if listed(&found, NEAREST - 1) == NOBODY:
            found = look(self, soldiers, own, hostile, SIGHT / 1.7)
        if listed(&found, NEAREST - 1) == NOBODY:
            found = look(self, soldiers, own, hostile, SIGHT)
        return found

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Soldier* soldiers = self.soldiers + env.index * self.n_soldiers
        cdef TeamState* state = <TeamState*>(env.state + 1)
        cdef Team* team
        cdef Muster total
        cdef float count
        cdef int side, agent
        self.survey(soldiers)
        env.state[0] = self.time_left(env)
        for side in range(self.n_teams):
            team, total = &env.teams[side], self.musters[side]
            count = max(total.count, 1)
            state[side] = TeamState(
                self.share_alive(side),
                total.x / count / self.extent,
                total.y / count / self.extent,
                total.height / count,
            )
            memset(team.obs, 0, sizeof(float) * team.n_agents * team.obs_width)
            for agent in range(team.n_agents):
                team.alive[agent] = soldiers[self.firsts[side] + agent].alive
                if team.alive[agent]:
                    self.see(
                        env, soldiers, self.firsts[side] + agent, team.obs + agent * team.obs_width
                    )

    cdef void see(self, Env* env, Soldier* soldiers, int own, float* row) noexcept nogil:
        cdef Soldier* soldier = &soldiers[own]
        cdef EnemyView* enemies = <EnemyView*>(<OwnView*>row + 1)
        cdef FriendView* friends = <FriendView*>(enemies + NEAREST)
        cdef Shortlist hostile, friendly
        cdef int place
        (<OwnView*>row)[0] = own_view(self, env, soldier)
        if soldier.jammed:
            return
        hostile, friendly = self.nearest(soldiers, own, True), self.nearest(soldiers, own, False)
        for place in range(NEAREST):
            if listed(&hostile, place) != NOBODY:
                enemies[place] = enemy_view(soldier, &soldiers[listed(&hostile, place)])
            if listed(&friendly, place) != NOBODY:
                friends[place] = friend_view(soldier, &soldiers[listed(&friendly, place)])

    cdef Muster enemies_of(self, Soldier* own) noexcept nogil:
        """Their number, and the sum of their offsets from this soldier."""
        cdef Muster total = Muster(0, 0, 0, 0)
        cdef int team
        for team in range(self.n_teams):
            if team != own.team:
                total.count += self.musters[team].count
                total.x += self.musters[team].x - self.musters[team].count * own.x
                total.y += self.musters[team].y - self.musters[team].count * own.y
        return total

    cdef float share_alive(self, int team) noexcept nogil:
        return self.musters[team].count / (self.firsts[team + 1] - self.firsts[team])

    cdef float time_left(self, Env* env) noexcept nogil:
        return 1 - env.clock.steps / <float>self.max_steps


cdef OwnView own_view(Field field, Env* env, Soldier* own) noexcept nogil:
    cdef Muster enemies = field.enemies_of(own)
    cdef int at_first = field.n_soldiers - env.teams[own.team].n_agents
    return OwnView(
        reach(own) / RANGE,
        own.reload / RELOAD_STEPS,
        own.jammed,
        forwards(own, own.slope_x, own.slope_y),
        leftwards(own, own.slope_x, own.slope_y),
        -forwards(own, own.x, own.y) / field.extent,
        -leftwards(own, own.x, own.y) / field.extent,
        as_seen(own, bearing(enemies.x, enemies.y), max(enemies.count, 1) * field.extent),
        field.share_alive(own.team),
        enemies.count / at_first,
        field.time_left(env),
    )


cdef Shortlist look(
    Field field, Soldier* soldiers, int own, bint hostile, float radius
) noexcept nogil:
    cdef float x = soldiers[own].x, y = soldiers[own].y
    cdef Window window = around(field.grids, x, y, radius)
    cdef Shortlist found = shortlist(radius)
    cdef Entry* entry
    cdef Entry* end
    cdef float squared
    cdef int team, row
    for team in range(field.n_teams):
        if (team != soldiers[own].team) != hostile:
            continue
        for row in range(window.bottom, window.top + 1):
            entry = row_start(&field.grids[team], window, row)
            end = row_end(&field.grids[team], window, row)
            while entry < end:
                squared = (entry.x - x) * (entry.x - x) + (entry.y - y) * (entry.y - y)
                offer(&found, squared + (entry.index == own), entry.index)  # itself: out of sight
                entry += 1
    return found
