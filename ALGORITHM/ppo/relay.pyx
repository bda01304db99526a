"""Hands shares of a short job to helper threads, without the GIL and without waking anyone.

A thread that sleeps between jobs of a millisecond is often woken on the caller's own core. So
helpers stay awake while the relay is open, giving way to anything else that wants to run.
"""

import numpy as np

from posix.unistd cimport usleep

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    enum: ORDERED "__ATOMIC_SEQ_CST"
    int load "__atomic_load_n"(int *address, int order)
    void store "__atomic_store_n"(int *address, int value, int order)
    bint swap_if "__sync_bool_compare_and_swap"(int *address, int expected, int value)

cdef enum:
    DONE, POSTED, TAKEN

cdef enum:
    CACHE_LINE = 16  # in ints
    YIELDS = 2000  # about a millisecond; a longer wait goes on in naps
    NAP_US = 100


cdef inline int pause(int so_far) noexcept nogil:
    if so_far < YIELDS:
        sched_yield()
        return so_far + 1
    usleep(NAP_US)
    return so_far


cdef class Relay:
    """A subclass defines `work`, whose result must not depend on the thread that calls it."""

    def __init__(self, int n_shares):
        self.states = np.zeros((n_shares, CACHE_LINE), np.intc)
        self.open = True

    def help_with(self, int share):
        """A helper thread's whole job. It returns after `close`."""
        cdef int pauses = 0
        with nogil:
            while load(&self.open, ORDERED):
                pauses = 0 if self.attempt(share) else pause(pauses)

    def close(self):
        store(&self.open, False, ORDERED)

    cdef void work(self, int share) noexcept nogil:
        pass

    cdef void run(self, int used) noexcept nogil:
        """Have the first `used` shares worked. Those that no helper has begun are done here."""
        cdef int share, pauses = 0
        for share in range(used):
            store(&self.states[share, 0], POSTED, ORDERED)
        for share in range(used):
            self.attempt(share)
        for share in range(used):
            while load(&self.states[share, 0], ORDERED) != DONE:
                pauses = pause(pauses)

    cdef bint attempt(self, int share) noexcept nogil:
        if not swap_if(&self.states[share, 0], POSTED, TAKEN):
            return False
        self.work(share)
        store(&self.states[share, 0], DONE, ORDERED)
        return True
