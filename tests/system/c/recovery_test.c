// For two ranks and a replacement, which runs this program from its start.
#include "cases.h"

#include <stdlib.h>

static void lose_a_rank_and_admit_another(void) {
    if (rank == 1) _Exit(3);
    CHECK(tutti_barrier(world, NULL, NULL) == TUTTI_ERROR_PEER_LOST && blames(1));

    tutti_set* survivors = NULL;
    OK(tutti_shrink(world, &survivors, NULL, NULL));
    OK(tutti_size(survivors, &size));
    CHECK(size == 1);

    tutti_set_destroy(&world);
    OK(tutti_admit(survivors, 1, &world, NULL, NULL));
    tutti_set_destroy(&survivors);
}

static void the_survivor_shrinks_the_set_and_admits_a_replacement(void) {
    int newcomers = -1;
    OK(tutti_newcomers(world, &newcomers));
    if (newcomers == 0) lose_a_rank_and_admit_another();

    int sum = rank + 1;
    OK(tutti_newcomers(world, &newcomers));
    OK(tutti_allreduce(world, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(newcomers == 1 && sum == 3);
}

void test_recovery(void) { RUN_IN_JOB(the_survivor_shrinks_the_set_and_admits_a_replacement); }
