from libc.math cimport sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy


cdef struct Bearing:  # a unit vector, and how far
    float x, y, distance


cdef inline Bearing bearing(float x, float y) noexcept nogil:
    cdef float distance = sqrt(x * x + y * y)
    cdef float scale = 1 / (distance + <float>1e-12)
    return Bearing(x * scale, y * scale, distance)


cdef inline float within(float value, float limit) noexcept nogil:
    return min(max(value, -limit), limit)


cdef enum:
    NEAREST = 4
    NOBODY = -1


cdef struct Shortlist:
    # The nearest candidates so far. A key is a squared distance's bits above an index: such
    # keys order as the distances do, and sorting integers takes no branch.
    uint64_t keys[NEAREST]


cdef inline uint64_t shortlist_key(float squared, int index) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &squared, sizeof(bits))
    return <uint64_t>bits << 32 | <uint32_t>index


cdef inline Shortlist shortlist(float radius) noexcept nogil:
    """An empty list that takes candidates up to `radius` away."""
    cdef Shortlist empty
    cdef int place
    for place in range(NEAREST):
        empty.keys[place] = shortlist_key(radius * radius, NOBODY)
    return empty


cdef inline void offer(Shortlist* nearest, float squared, int index) noexcept nogil:
    cdef uint64_t key = shortlist_key(squared, index), held
    cdef int place
    for place in range(NEAREST):
        held = nearest.keys[place]
        nearest.keys[place] = min(held, key)
        key = max(held, key)


cdef inline int listed(Shortlist* nearest, int place) noexcept nogil:
    """The index of the candidate at `place`, nearest first, or NOBODY."""
    return <int><uint32_t>nearest.keys[place]
