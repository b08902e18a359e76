// Stands for a user's program in C99, which is also C++17.
#include <tutti/tutti.h>

#include <stdio.h>

int main(void) {
    tutti_runtime* runtime = NULL;
    tutti_set* world = NULL;
    int rank = 0;
    if (tutti_join(NULL, &runtime) || tutti_world(runtime, &world) || tutti_rank(world, &rank)) return 1;
    int sum = rank + 1;
    if (tutti_allreduce(world, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL)) return 1;

    // The library has to throw and catch an exception in a program that does not link C++.
    if (tutti_rank_of(world, 99, &rank) == TUTTI_ERROR_INVALID_ARGUMENT) printf("rank %d has %d\n", rank, sum);
    tutti_set_destroy(&world);
    return tutti_leave(&runtime);
}
