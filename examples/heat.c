// Heat spreads along a rod, in C. Try it with: tutti run -n 4 heat
//
// The rod's ends are held at 0 and 100 degrees. Each rank has a piece of it, and swaps its edge cells with its
// neighbours in each step, until no cell changes any more. The temperature then rises evenly, and its mean is 50.
#include <tutti/tutti.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { cells = 4 };  // on each rank

static void check(tutti_status status) {
    if (status == TUTTI_OK) return;
    fprintf(stderr, "heat: %s\n", tutti_error_message());
    exit(EXIT_FAILURE);
}

/// Fills `rod[0]` and `rod[cells + 1]` with the nearest cells of the neighbours.
static void swap_edges(const tutti_set* world, int rank, int size, double* rod) {
    const tutti_options here = {.where = TUTTI_HERE};
    tutti_future* transfers[4] = {NULL};
    if (rank > 0) {
        check(tutti_receive(world, &rod[0], 1, TUTTI_FLOAT64, rank - 1, 0, &here, &transfers[0]));
        check(tutti_send(world, &rod[1], 1, TUTTI_FLOAT64, rank - 1, 0, &here, &transfers[1]));
    }
    if (rank < size - 1) {
        check(tutti_receive(world, &rod[cells + 1], 1, TUTTI_FLOAT64, rank + 1, 0, &here, &transfers[2]));
        check(tutti_send(world, &rod[cells], 1, TUTTI_FLOAT64, rank + 1, 0, &here, &transfers[3]));
    }
    check(tutti_wait_all(transfers, 4));
}

/// Returns the largest change of a cell.
static double step(double* rod) {
    double old[cells + 2];
    double change = 0;
    memcpy(old, rod, sizeof old);
    for (int cell = 1; cell <= cells; ++cell) {
        rod[cell] = (old[cell - 1] + old[cell + 1]) / 2;
        change = fmax(change, fabs(rod[cell] - old[cell]));
    }
    return change;
}

int main(void) {
    tutti_runtime* runtime = NULL;
    tutti_set* world = NULL;
    int rank = 0;
    int size = 0;
    check(tutti_join(NULL, &runtime));
    check(tutti_world(runtime, &world));
    check(tutti_rank(world, &rank));
    check(tutti_size(world, &size));

    double rod[cells + 2] = {0};
    if (rank == size - 1) rod[cells + 1] = 100;
    double change = 1;
    while (change > 1e-6) {
        swap_edges(world, rank, size, rod);
        change = step(rod);
        check(tutti_allreduce(world, &change, &change, 1, TUTTI_FLOAT64, TUTTI_MAX, NULL, NULL));  // no future: waits
    }

    double mean = 0;
    for (int cell = 1; cell <= cells; ++cell) mean += rod[cell] / cells;
    check(tutti_reduce(world, &mean, &mean, 1, TUTTI_FLOAT64, TUTTI_AVERAGE, 0, NULL, NULL));
    if (rank == 0) printf("the mean temperature of %d cells is %.2f\n", cells * size, mean);

    tutti_set_destroy(&world);
    check(tutti_leave(&runtime));
    return 0;
}
