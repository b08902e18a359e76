// For two ranks.
#include "cases.h"

#include <pthread.h>
#include <string.h>

static void a_null_handle_is_an_error_that_names_the_function_and_the_parameter(void) {
    int number = 0;
    bool answer = false;
    size_t index = 0;
    tutti_set* set = NULL;
    tutti_runtime* no_runtime = NULL;
    tutti_future* future = (tutti_future*)&number;
    REFUSED(tutti_barrier(NULL, NULL, &future), "tutti_barrier was given a null pointer for `set`");
    CHECK(future == NULL && tutti_error_ranks(NULL, 0) == 0);
    REFUSED(tutti_rank(NULL, &number), "tutti_rank was given a null pointer for `set`");
    REFUSED(tutti_rank(world, NULL), "`rank`");
    REFUSED(tutti_duplicate(NULL, NULL, &set), "`set`");
    REFUSED(tutti_abort(NULL, "why"), "`set`");
    REFUSED(tutti_check(NULL), "`set`");
    REFUSED(tutti_join(NULL, NULL), "`runtime`");
    REFUSED(tutti_world(NULL, &set), "`runtime`");
    REFUSED(tutti_leave(NULL), "`runtime`");
    REFUSED(tutti_leave(&no_runtime), "`*runtime`");
    REFUSED(tutti_wait(NULL), "`future`");
    REFUSED(tutti_wait(&future), "`*future`");
    REFUSED(tutti_then(&future, NULL, NULL), "`*future`");
    REFUSED(tutti_test(NULL, &answer), "`future`");
    REFUSED(tutti_wait_for(NULL, 1, &answer), "`future`");
    REFUSED(tutti_cancel(NULL, &answer), "`future`");
    REFUSED(tutti_future_abort(NULL), "`future`");
    REFUSED(tutti_wait_all(NULL, 1), "`futures`");
    REFUSED(tutti_wait_any(NULL, 1, &index), "`futures`");
    REFUSED(tutti_hand_over(NULL, NULL, NULL), "`operation`");
    REFUSED(tutti_ragged_contents(NULL, NULL, NULL, NULL), "`ragged`");
    REFUSED(tutti_allocate_mapped(1, NULL), "`memory`");
    tutti_set_destroy(NULL);
    tutti_set_destroy(&set);
    tutti_future_destroy(NULL);
    tutti_future_destroy(&future);
    tutti_ragged_destroy(NULL);
    tutti_free_mapped(NULL, 1);
    OK(tutti_barrier(world, NULL, NULL));
}

/// Rank 1 makes the call on a fresh `set`, while rank 0 waits for it there.
#define FAILS_BOTH(call, part)                                              \
    do {                                                                    \
        tutti_set* set = NULL;                                              \
        OK(tutti_duplicate(world, NULL, &set));                             \
        REFUSED(rank == 1 ? (call) : tutti_barrier(set, NULL, NULL), part); \
        CHECK(blames(1));                                                   \
        tutti_set_destroy(&set);                                            \
    } while (0)

static void a_bad_argument_fails_the_set_on_every_member(void) {
    int data[2] = {0};
    FAILS_BOTH(tutti_broadcast(set, data, 1, 0, 0, NULL, NULL), "0 for `type`, which is not a tutti_type");
    FAILS_BOTH(tutti_send(set, data, 1, 257, 0, 0, NULL, NULL), "257 for `type`");
    FAILS_BOTH(tutti_allreduce(set, data, data, 1, TUTTI_INT32, TUTTI_INT32, NULL, NULL), "not a tutti_op");
    FAILS_BOTH(tutti_allreduce(set, data, data, 1, TUTTI_INT32, TUTTI_COMBINE, NULL, NULL), "`options->combine`");
    FAILS_BOTH(tutti_allreduce(set, data, data, 1, TUTTI_OPAQUE(8), TUTTI_SUM, NULL, NULL), "opaque");
    FAILS_BOTH(tutti_allreduce(set, NULL, data, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL), "null input");
    FAILS_BOTH(tutti_alltoall(set, data, data, SIZE_MAX / 2 + 2, TUTTI_INT8, NULL, NULL), "no memory can hold");
    FAILS_BOTH(tutti_allgather_ragged(set, data, data, NULL, TUTTI_INT32, NULL, NULL), "`counts`");
    FAILS_BOTH(tutti_allgather_ragged(set, data, data, (size_t[]){SIZE_MAX, 2}, TUTTI_INT8, NULL, NULL), "counts");
    FAILS_BOTH(tutti_allgather_separate(set, data, NULL, 1, TUTTI_INT32, NULL, NULL), "`outs`");
    FAILS_BOTH(tutti_allgather_allocating(set, data, 1, TUTTI_INT32, NULL, NULL, NULL), "`out`");
    FAILS_BOTH(tutti_allreduce_grouped(set, NULL, 1, TUTTI_SUM, NULL, NULL), "`pairs`");
    FAILS_BOTH(tutti_allreduce_grouped(set, NULL, 0, TUTTI_COMBINE, NULL, NULL), "built-in ops");
    FAILS_BOTH(tutti_split(set, 0, 0, NULL, NULL, NULL), "`part`");
    FAILS_BOTH(tutti_all(set, true, NULL, NULL, NULL), "`result`");
    FAILS_BOTH(tutti_receive_up_to(set, data, 1, TUTTI_INT32, 0, 0, NULL, NULL, NULL), "`received`");
    FAILS_BOTH(tutti_barrier(set, &(tutti_options){.timeout_ms = -1}, NULL), "negative timeout");
}

static void a_bad_argument_on_a_failed_set_is_not_reported_again_on_leaving(void) {
    if (rank == 1) OK(tutti_when_failed(world, NULL, NULL));
    REFUSED(tutti_all(world, true, NULL, NULL, NULL), "`result`");
    OK(tutti_leave(&runtime));
}

static void a_mismatch_cites_the_name_and_the_places(void) {
    int data[2] = {0};
    const char* const here = TUTTI_HERE;
    char place[] = "train.py:88";
    tutti_future* future = NULL;
    const tutti_options options = {.name = "loss", .where = rank == 0 ? here : place};
    OK(tutti_allreduce(world, data, data, 1 + rank, TUTTI_INT32, TUTTI_SUM, &options, &future));
    place[0] = '\0';  // it was copied
    FAILS(tutti_wait(&future), TUTTI_ERROR_MISMATCH, "\"loss\"");
    CHECK(has_said("train.py:88") && has_said(here) && strstr(here, "errors_test.c:") != NULL);
}

static void a_deadline_names_the_absent_rank(void) {
    if (rank == 1) OK(tutti_when_failed(world, NULL, NULL));
    const tutti_status status =
        rank == 1 ? tutti_check(world) : tutti_barrier(world, &(tutti_options){.timeout_ms = 50}, NULL);
    FAILS(status, TUTTI_ERROR_TIMEOUT, "tutti.h");
    CHECK(blames(1));
}

static void leaving_returns_an_error_that_nobody_has_seen(void) {
    if (rank == 0) OK(tutti_abort(world, "out of patience"));
    OK(tutti_when_failed(world, NULL, NULL));
    if (rank == 1) FAILS(tutti_leave(&runtime), TUTTI_ERROR_ABORTED, "out of patience");
    CHECK(rank == 0 || runtime == NULL);
}

static void* fail_on_another_thread(void* unused) {
    CHECK(*tutti_error_message() == '\0' && tutti_error_ranks(NULL, 0) == 0);
    REFUSED(tutti_size(NULL, NULL), "tutti_size");
    return unused;
}

static void each_thread_keeps_its_last_error(void) {
    pthread_t thread;
    REFUSED(tutti_lanes(NULL, NULL), "tutti_lanes");
    CHECK(pthread_create(&thread, NULL, fail_on_another_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    OK(tutti_barrier(world, NULL, NULL));
    CHECK(has_said("tutti_lanes"));
}

static void every_status_has_a_name(void) {
    CHECK(strcmp(tutti_status_name(TUTTI_OK), "ok") == 0);
    CHECK(strcmp(tutti_status_name(TUTTI_ERROR_PEER_LOST), "peer_lost") == 0);
    CHECK(strcmp(tutti_status_name(-1), "unknown") == 0 && strcmp(tutti_status_name(99), "unknown") == 0);
}

static void memory_that_cannot_be_had_is_an_error(void) {
    void* memory = NULL;
    FAILS(tutti_allocate_mapped(SIZE_MAX, &memory), TUTTI_ERROR_SYSTEM, "memory");
}

void test_errors(void) {
    RUN_IN_JOB(a_null_handle_is_an_error_that_names_the_function_and_the_parameter);
    RUN_IN_JOB(a_bad_argument_fails_the_set_on_every_member);
    RUN_IN_JOB(a_bad_argument_on_a_failed_set_is_not_reported_again_on_leaving);
    RUN_IN_JOB(a_mismatch_cites_the_name_and_the_places);
    RUN_IN_JOB(a_deadline_names_the_absent_rank);
    RUN_IN_JOB(leaving_returns_an_error_that_nobody_has_seen);
    RUN_IN_JOB(each_thread_keeps_its_last_error);
    RUN_ALONE(every_status_has_a_name);
    RUN_ALONE(memory_that_cannot_be_had_is_an_error);
}
