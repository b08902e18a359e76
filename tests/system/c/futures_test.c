// For two ranks.
#include "cases.h"

#include <semaphore.h>

static void testing_and_waiting_for_a_while_leave_the_future(void) {
    int got = -1;
    tutti_future* future = NULL;
    bool is_ready = true;
    OK(tutti_receive(world, &got, 1, TUTTI_INT32, 1 - rank, 0, NULL, &future));
    OK(tutti_test(future, &is_ready));
    CHECK(!is_ready);
    OK(tutti_wait_for(future, 5, &is_ready));
    CHECK(!is_ready);

    OK(tutti_barrier(world, NULL, NULL));
    OK(tutti_send(world, &rank, 1, TUTTI_INT32, 1 - rank, 0, NULL, NULL));
    OK(tutti_wait_for(future, TUTTI_FOREVER, &is_ready));
    CHECK(is_ready);
    OK(tutti_test(future, &is_ready));
    CHECK(is_ready);
    OK(tutti_wait(&future));
    CHECK(got == 1 - rank && future == NULL);
}

static void waiting_for_any_takes_the_finished_future_and_skips_null_ones(void) {
    int got[2] = {-1, -1};
    tutti_received received = {-1, 0};
    tutti_future* futures[3] = {NULL};
    size_t index = 0;
    OK(tutti_receive(world, &got[0], 1, TUTTI_INT32, 1 - rank, 1, NULL, &futures[1]));
    OK(tutti_receive_up_to(world, &got[1], 1, TUTTI_INT32, 1 - rank, 2, &received, NULL, &futures[2]));
    for (int tag = 2; tag > 0; --tag) {
        OK(tutti_send(world, &tag, 1, TUTTI_INT32, 1 - rank, tag, NULL, NULL));
        OK(tutti_wait_any(futures, 3, &index));
        CHECK(index == (size_t)tag && futures[tag] == NULL && got[tag - 1] == tag && received.from == 1 - rank);
        OK(tutti_barrier(world, NULL, NULL));
    }
    OK(tutti_wait_any(futures, 3, &index));
    CHECK(index == 3);
}

static void waiting_for_all_goes_on_after_an_error_and_returns_the_first(void) {
    int unused = 0;
    bool result = false;
    bool is_cancelled = false;
    tutti_set* other = NULL;
    tutti_future* futures[3];
    OK(tutti_duplicate(world, NULL, &other));
    OK(tutti_receive(world, &unused, 1, TUTTI_INT32, rank, 0, NULL, &futures[0]));
    OK(tutti_cancel(futures[0], &is_cancelled));
    OK(tutti_broadcast(other, &unused, 1, TUTTI_INT32, 99, NULL, &futures[1]));
    OK(tutti_any(world, rank == 1, &result, NULL, &futures[2]));
    CHECK(tutti_wait_all(futures, 3) == TUTTI_ERROR_CANCELLED && !has_said("root 99"));
    CHECK(result && futures[0] == NULL && futures[1] == NULL && futures[2] == NULL);
    tutti_set_destroy(&other);
}

static void destroying_a_future_waits_for_its_collective(void) {
    int sum = rank + 1;
    tutti_future* future = NULL;
    OK(tutti_allreduce(world, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, &future));
    tutti_future_destroy(&future);
    CHECK(sum == 3);
}

static void aborting_a_future_ends_a_collective_that_another_member_never_calls(void) {
    tutti_future* future = NULL;
    if (rank == 0) {
        OK(tutti_barrier(world, NULL, &future));
        OK(tutti_future_abort(future));
        CHECK(tutti_wait(&future) == TUTTI_ERROR_ABORTED);
    }
    OK(tutti_when_failed(world, NULL, NULL));
    CHECK(tutti_check(world) == TUTTI_ERROR_ABORTED && blames(0));
}

static void waiting_for_a_failure_refuses_a_deadline_and_leaves_the_set_healthy(void) {
    REFUSED(tutti_when_failed(world, &(tutti_options){.timeout_ms = 5}, NULL), "tutti_wait_for");
    OK(tutti_barrier(world, NULL, NULL));
}

struct Sequel {
    sem_t done;
    tutti_set* part;
    int sum;
};

static void add_up_in_the_part(tutti_status status, void* context) {
    struct Sequel* const sequel = context;
    OK(status);
    OK(tutti_allreduce(sequel->part, &sequel->sum, &sequel->sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    sem_post(&sequel->done);
}

static void a_callback_finds_the_result_and_may_wait_for_a_collective(void) {
    struct Sequel sequel = {.sum = rank + 1};
    tutti_future* future = NULL;
    sem_init(&sequel.done, 0, 0);
    OK(tutti_split(world, 0, 0, &sequel.part, NULL, &future));
    REFUSED(tutti_then(&future, NULL, NULL), "`callback`");
    OK(tutti_then(&future, add_up_in_the_part, &sequel));
    CHECK(future == NULL && sem_wait(&sequel.done) == 0 && sequel.sum == 3);
    tutti_set_destroy(&sequel.part);
}

static void expect_the_abort(tutti_status status, void* done) {
    FAILS(status, TUTTI_ERROR_ABORTED, "no more input");
    CHECK(blames(1));
    sem_post(done);
}

static void a_callback_gets_the_error(void) {
    sem_t done;
    int never = 0;
    tutti_future* future = NULL;
    sem_init(&done, 0, 0);
    OK(tutti_receive(world, &never, 1, TUTTI_INT32, 1 - rank, 0, NULL, &future));
    OK(tutti_then(&future, expect_the_abort, &done));
    if (rank == 1) OK(tutti_abort(world, "no more input"));
    CHECK(sem_wait(&done) == 0);
}

static void futures_and_sets_may_outlive_the_runtime(void) {
    int sum = rank + 1;
    tutti_future* future = NULL;
    OK(tutti_allreduce(world, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, &future));
    OK(tutti_leave(&runtime));
    CHECK(tutti_barrier(world, NULL, NULL) == TUTTI_ERROR_CLOSED);
    tutti_set_destroy(&world);
    OK(tutti_wait(&future));
    CHECK(runtime == NULL && sum == 3);
}

void test_futures(void) {
    RUN_IN_JOB(testing_and_waiting_for_a_while_leave_the_future);
    RUN_IN_JOB(waiting_for_any_takes_the_finished_future_and_skips_null_ones);
    RUN_IN_JOB(waiting_for_all_goes_on_after_an_error_and_returns_the_first);
    RUN_IN_JOB(destroying_a_future_waits_for_its_collective);
    RUN_IN_JOB(waiting_for_a_failure_refuses_a_deadline_and_leaves_the_set_healthy);
    RUN_IN_JOB(aborting_a_future_ends_a_collective_that_another_member_never_calls);
    RUN_IN_JOB(a_callback_finds_the_result_and_may_wait_for_a_collective);
    RUN_IN_JOB(a_callback_gets_the_error);
    RUN_IN_JOB(futures_and_sets_may_outlive_the_runtime);
}
