# One team's living soldiers, sorted into square cells, so that a search costs the same on a
# battlefield of any size.

from libc.stdint cimport int32_t


cdef struct Entry:
    float x, y
    int32_t index


cdef struct Grid:
    float extent, cells_per_unit
    int side  # cells along an edge
    int32_t* starts  # [side * side + 2]: where each cell's entries begin, row by row
    Entry* entries


cdef struct Window:  # cells, both ends included
    int left, right, bottom, top


cdef inline int line_of(Grid* grid, float coordinate) noexcept nogil:
    return min(max(<int>((coordinate + grid.extent) * grid.cells_per_unit), 0), grid.side - 1)


cdef inline int cell_of(Grid* grid, Entry* entry) noexcept nogil:
    return line_of(grid, entry.y) * grid.side + line_of(grid, entry.x)


cdef inline void fill(Grid* grid, Entry* entries, int count) noexcept nogil:
    """A counting sort. Placing a cell's entries moves its start up to where the next begins."""
    cdef int32_t* starts = grid.starts
    cdef int n_cells = grid.side * grid.side, cell, i, total = 0
    for cell in range(n_cells + 2):
        starts[cell] = 0
    for i in range(count):
        starts[cell_of(grid, &entries[i]) + 2] += 1
    for cell in range(2, n_cells + 2):
        total += starts[cell]
        starts[cell] = total
    for i in range(count):
        cell = cell_of(grid, &entries[i]) + 1
        grid.entries[starts[cell]] = entries[i]
        starts[cell] += 1


cdef inline Window around(Grid* grid, float x, float y, float radius) noexcept nogil:
    return Window(
        line_of(grid, x - radius),
        line_of(grid, x + radius),
        line_of(grid, y - radius),
        line_of(grid, y + radius),
    )


cdef inline Entry* row_start(Grid* grid, Window window, int row) noexcept nogil:
    return grid.entries + grid.starts[row * grid.side + window.left]


cdef inline Entry* row_end(Grid* grid, Window window, int row) noexcept nogil:
    return grid.entries + grid.starts[row * grid.side + window.right + 1]
