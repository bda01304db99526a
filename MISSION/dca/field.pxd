from libc.stdint cimport int32_t

from MISSION.compiled.geometry cimport Shortlist
from MISSION.compiled.kernel cimport Env, Kernel
from MISSION.dca.grid cimport Entry, Grid


cdef struct Soldier:
    float x, y
    float ahead_x, ahead_y  # a unit vector
    float step_x, step_y  # its last move
    float height, slope_x, slope_y  # of the ground under it
    int32_t team, alive, jammed
    int32_t reload  # steps until it can fire
    int32_t target  # whom it hit on this step, or NOBODY


cdef struct Muster:  # a team's living soldiers, in sum
    float count, x, y, height


cdef class Field(Kernel):
    cdef int n_soldiers
    cdef float extent
    cdef Soldier* soldiers
    cdef int* firsts  # [team + 1]: where each team begins among an env's soldiers
    cdef Grid* grids
    cdef Muster* musters
    cdef Entry* unsorted

    cdef void survey(self, Soldier* soldiers) noexcept nogil
    cdef Shortlist nearest(self, Soldier* soldiers, int own, bint hostile) noexcept nogil
    cdef void see(self, Env* env, Soldier* soldiers, int own, float* row) noexcept nogil
    cdef Muster enemies_of(self, Soldier* own) noexcept nogil
    cdef float share_alive(self, int team) noexcept nogil
    cdef float time_left(self, Env* env) noexcept nogil


cdef float reach(Soldier* soldier) noexcept nogil
