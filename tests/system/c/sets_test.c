// For ranks 0 and 1 on one host, and rank 2 on another.
#include "cases.h"

#include <string.h>

static int answer(tutti_status (*ask)(const tutti_set*, int*), const tutti_set* set) {
    int value = -1;
    OK(ask(set, &value));
    return value;
}

/// Asks the set, checks that with a collective, and destroys the set.
static void check_members(tutti_set** set, int count, const int* expected) {
    const int* members = NULL;
    int gathered[most_ranks];
    OK(tutti_members(*set, &members));
    OK(tutti_allgather(*set, &rank, gathered, 1, TUTTI_INT32, NULL, NULL));
    CHECK(answer(tutti_size, *set) == count && members[answer(tutti_rank, *set)] == rank);
    CHECK(memcmp(members, expected, count * sizeof rank) == 0 && memcmp(gathered, expected, count * sizeof rank) == 0);
    tutti_set_destroy(set);
    CHECK(*set == NULL);
}

static void a_set_knows_its_hosts(void) {
    CHECK(answer(tutti_host_count, world) == 2 && answer(tutti_host_index, world) == rank / 2);
    CHECK(answer(tutti_local_rank, world) == rank % 2 && answer(tutti_local_size, world) == 2 - rank / 2);
    const char* const expected[] = {"self", "shm", "ucx"};
    const char* name = NULL;
    OK(tutti_transport_to(runtime, 0, &name));
    CHECK(strcmp(name, expected[rank]) == 0);

    tutti_set* set = NULL;
    OK(tutti_host_set(world, &set));
    check_members(&set, rank == 2 ? 1 : 2, rank == 2 ? &rank : (int[]){0, 1});
    OK(tutti_cross_host_set(world, &set));
    check_members(&set, rank == 1 ? 1 : 2, rank == 1 ? &rank : (int[]){0, 2});
}

static void only_an_ordered_subset_follows_the_list(void) {
    const int listed[] = {2, 0, 1};
    tutti_set* set = NULL;
    int found = -1;
    OK(tutti_subset(world, listed, 3, NULL, &set));
    check_members(&set, 3, (int[]){0, 1, 2});
    OK(tutti_ordered_subset(world, listed, 3, NULL, &set));
    OK(tutti_rank_of(set, 0, &found));
    CHECK(found == 1);
    check_members(&set, 3, listed);
}

static void a_split_follows_the_colors_and_the_keys(void) {
    tutti_set* set = NULL;
    OK(tutti_split(world, rank % 2, -rank, &set, NULL, NULL));
    check_members(&set, rank == 1 ? 1 : 2, rank == 1 ? &rank : (int[]){2, 0});
}

static void a_duplicate_takes_options_and_fails_alone(void) {
    tutti_set* set = NULL;
    bool has_failed = false;
    OK(tutti_duplicate(world, &(tutti_set_options){.lanes = 3, .reproducible = TUTTI_ON}, &set));
    CHECK(answer(tutti_lanes, set) == 3);
    OK(tutti_check(set));
    OK(tutti_barrier(world, NULL, NULL));

    if (rank == 2) OK(tutti_abort(set, NULL));
    OK(tutti_when_failed(set, NULL, NULL));
    OK(tutti_failed(set, &has_failed));
    CHECK(has_failed && tutti_check(set) == TUTTI_ERROR_ABORTED && blames(2));
    OK(tutti_barrier(world, NULL, NULL));
    tutti_set_destroy(&set);
}

static void a_call_of_a_rank_that_is_no_member_disturbs_nobody(void) {
    tutti_set* set = NULL;
    bool is_member = false;
    int gathered[2] = {-1, -1};
    OK(tutti_subset(world, (int[]){0, 2}, 2, NULL, &set));
    OK(tutti_included(set, &is_member));
    CHECK(is_member == (rank != 1));
    const tutti_status status = tutti_allgather_ragged(set, &rank, gathered, (size_t[]){1, 1}, TUTTI_INT32, NULL, NULL);
    if (is_member) {
        CHECK(status == TUTTI_OK && gathered[0] == 0 && gathered[1] == 2);
    } else {
        REFUSED(status, "member");
        REFUSED(tutti_rank(set, gathered), "member");
        REFUSED(tutti_broadcast(set, gathered, 1, 0, 0, NULL, NULL), "not a tutti_type");
    }
    tutti_set_destroy(&set);
}

static void bad_ranks_and_options_make_no_set(void) {
    tutti_set* set = NULL;
    REFUSED(tutti_subset(world, NULL, 0, NULL, &set), "empty");
    REFUSED(tutti_subset(world, NULL, 2, NULL, &set), "`ranks`");
    REFUSED(tutti_subset(world, &rank, SIZE_MAX, NULL, &set), "-1 for `count`");
    REFUSED(tutti_ordered_subset(world, (int[]){1, 1}, 2, NULL, &set), "twice");
    REFUSED(tutti_duplicate(world, &(tutti_set_options){.hierarchical = 7}, &set), "7 for `hierarchical`");
    REFUSED(tutti_duplicate(world, NULL, NULL), "`duplicate`");
    CHECK(set == NULL);
    OK(tutti_barrier(world, NULL, NULL));
}

void test_sets(void) {
    RUN_IN_JOB(a_set_knows_its_hosts);
    RUN_IN_JOB(only_an_ordered_subset_follows_the_list);
    RUN_IN_JOB(a_split_follows_the_colors_and_the_keys);
    RUN_IN_JOB(a_duplicate_takes_options_and_fails_alone);
    RUN_IN_JOB(a_call_of_a_rank_that_is_no_member_disturbs_nobody);
    RUN_IN_JOB(bad_ranks_and_options_make_no_set);
}
