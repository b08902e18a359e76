#include "cases.h"

static void messages_match_by_their_tags(void) {
    const int left = (rank + size - 1) % size;
    const int sent[2] = {rank, -rank};
    int got[2] = {0};
    tutti_future* futures[4];
    for (int tag = 0; tag < 2; ++tag) {
        OK(tutti_send(world, &sent[tag], 1, TUTTI_INT32, (rank + 1) % size, tag, NULL, &futures[tag]));
        OK(tutti_receive(world, &got[1 - tag], 1, TUTTI_INT32, left, 1 - tag, NULL, &futures[2 + tag]));
    }
    OK(tutti_wait_all(futures, 4));
    CHECK(got[0] == left && got[1] == -left);
}

static void a_receive_from_any_rank_says_who_has_sent_how_much(void) {
    const tutti_options listening = {.timeout_ms = TUTTI_FOREVER};
    if (rank != 0) OK(tutti_send(world, "abcdefgh", rank, TUTTI_UINT8, 0, 5, NULL, NULL));
    int senders = 0;
    for (int turn = 1; rank == 0 && turn < size; ++turn) {
        char text[16] = {0};
        tutti_received got = {0};
        OK(tutti_receive_up_to(world, text, sizeof text, TUTTI_UINT8, TUTTI_ANY_RANK, 5, &got, &listening, NULL));
        CHECK(got.count == (size_t)got.from && text[got.count - 1] == 'a' + got.from - 1 && text[got.count] == 0);
        senders += got.from;
    }
    CHECK(rank != 0 || senders == triangle(size - 1));
}

static void a_message_that_is_longer_than_the_buffer_is_an_error(void) {
    char text[4] = "abc";
    tutti_received got = {-1, 0};
    if (rank == 1) (void)tutti_send(world, "long", 4, TUTTI_UINT8, 0, 0, NULL, NULL);  // either outcome is right
    if (rank == 0) {
        CHECK(tutti_receive_up_to(world, text, 3, TUTTI_UINT8, 1, 0, &got, NULL, NULL) == TUTTI_ERROR_MISMATCH);
        CHECK(text[0] == 'a' && got.from == -1);
    }
    OK(tutti_when_failed(world, NULL, NULL));
    CHECK(tutti_check(world) == TUTTI_ERROR_MISMATCH);
}

static void a_receive_that_is_cancelled_or_destroyed_leaves_the_message_to_the_next(void) {
    int numbers[3] = {-1, -1, -1};
    tutti_future* future = NULL;
    bool is_cancelled = false;
    OK(tutti_receive(world, &numbers[0], 1, TUTTI_INT32, rank, 0, NULL, &future));
    OK(tutti_cancel(future, &is_cancelled));
    CHECK(is_cancelled && tutti_wait(&future) == TUTTI_ERROR_CANCELLED && future == NULL);

    OK(tutti_receive(world, &numbers[1], 1, TUTTI_INT32, rank, 0, NULL, &future));
    tutti_future_destroy(&future);
    CHECK(future == NULL);

    OK(tutti_receive(world, &numbers[2], 1, TUTTI_INT32, rank, 0, NULL, &future));
    OK(tutti_send(world, &size, 1, TUTTI_INT32, rank, 0, NULL, NULL));
    OK(tutti_wait(&future));
    CHECK(numbers[0] == -1 && numbers[1] == -1 && numbers[2] == size);

    OK(tutti_barrier(world, NULL, &future));
    OK(tutti_cancel(future, &is_cancelled));
    CHECK(!is_cancelled);
    OK(tutti_wait(&future));
}

void test_messages(void) {
    RUN_IN_JOB(messages_match_by_their_tags);
    RUN_IN_JOB(a_receive_from_any_rank_says_who_has_sent_how_much);
    RUN_IN_JOB(a_message_that_is_longer_than_the_buffer_is_an_error);
    RUN_IN_JOB(a_receive_that_is_cancelled_or_destroyed_leaves_the_message_to_the_next);
}
