cdef class Relay:
    cdef int open
    cdef int[:, ::1] states  # a cache line for each share

    cdef void work(self, int share) noexcept nogil
    cdef void run(self, int used) noexcept nogil
    cdef bint attempt(self, int share) noexcept nogil
