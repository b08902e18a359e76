// The collectives that move data.
#include "cases.h"

#include <stdint.h>
#include <string.h>

/// What rank `from` has for rank `to`.
static int item(int from, int to) { return 100 * from + to + 1; }

static void a_broadcast_copies_the_elements_of_the_root_whatever_their_size(void) {
    struct {
        char text[7];
    } names[3] = {{"none"}, {"none"}, {"spare"}};
    if (rank == size - 1) memcpy(names, "first\0\0second\0third", 20);
    OK(tutti_broadcast(world, names, 2, TUTTI_OPAQUE(sizeof *names), size - 1, NULL, NULL));
    CHECK(strcmp(names[0].text, "first") == 0 && strcmp(names[1].text, "second") == 0);
    CHECK(strcmp(names[2].text, rank == size - 1 ? "third" : "spare") == 0);
}

static void the_count_is_that_of_one_part(void) {
    const int root = size - 1;
    const int own[2] = {item(rank, 0), item(rank, 1)};
    int all[most_ranks][2] = {{0}};
    OK(tutti_allgather(world, own, all, 2, TUTTI_INT32, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(all[from][0] == item(from, 0) && all[from][1] == item(from, 1));

    int gathered[most_ranks][2] = {{0}};
    OK(tutti_gather(world, own, rank == root ? gathered : NULL, 2, TUTTI_INT32, root, NULL, NULL));
    CHECK(rank != root || memcmp(gathered, all, sizeof all) == 0);

    int back[2] = {0};
    OK(tutti_scatter(world, rank == root ? gathered : NULL, back, 2, TUTTI_INT32, root, NULL, NULL));
    CHECK(memcmp(back, own, sizeof own) == 0);

    for (int to = 0; to < size; ++to) all[to][0] = all[to][1] = item(rank, to);
    OK(tutti_alltoall(world, all, all, 2, TUTTI_INT32, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(all[from][0] == item(from, rank) && all[from][1] == item(from, rank));
}

static void buffers_without_elements_may_be_null(void) {
    OK(tutti_allgather(world, NULL, NULL, 0, TUTTI_INT32, NULL, NULL));
    OK(tutti_allreduce_grouped(world, NULL, 0, TUTTI_SUM, NULL, NULL));
    OK(tutti_barrier(world, NULL, NULL));
}

/// Checks what tutti has allocated, and destroys it.
static void check_allocated(tutti_ragged** ragged, const int* values, const size_t* counts, size_t parts) {
    void* found = NULL;
    const size_t* found_counts = NULL;
    size_t found_parts = 0;
    OK(tutti_ragged_contents(*ragged, &found, &found_counts, &found_parts));
    CHECK(found_parts == parts);
    const int* next = found;
    for (size_t part = 0; part < parts; ++part) {
        CHECK(found_counts[part] == counts[part]);
        for (size_t index = 0; index < counts[part]; ++index) CHECK(*next++ == *values++);
    }
    tutti_ragged_destroy(ragged);
    CHECK(*ragged == NULL);
}

/// Rank r has r elements, so the first part is empty.
static void ragged_parts_lie_one_after_another(void) {
    const int root = size - 1;
    size_t counts[most_ranks];
    int own[most_ranks] = {0};
    int expected[most_ranks * most_ranks] = {0};
    int* next = expected;
    for (int from = 0; from < size; ++from) {
        counts[from] = from;
        for (int index = 0; index < from; ++index) *next++ = item(from, index);
    }
    for (int index = 0; index < rank; ++index) own[index] = item(rank, index);

    int all[most_ranks * most_ranks] = {0};
    OK(tutti_allgather_ragged(world, own, all, counts, TUTTI_INT32, NULL, NULL));
    CHECK(memcmp(all, expected, sizeof all) == 0);

    const size_t* const roots_counts = rank == root ? counts : NULL;
    memset(all, 0, sizeof all);
    OK(tutti_gather_ragged(world, own, rank, rank == root ? all : NULL, roots_counts, TUTTI_INT32, root, NULL, NULL));
    CHECK(rank != root || memcmp(all, expected, sizeof all) == 0);

    int back[most_ranks] = {0};
    OK(tutti_scatter_ragged(world, rank == root ? all : NULL, roots_counts, back, rank, TUTTI_INT32, root, NULL, NULL));
    CHECK(memcmp(back, own, sizeof own) == 0);

    tutti_ragged* found = NULL;
    OK(tutti_allgather_allocating(world, own, rank, TUTTI_INT32, &found, NULL, NULL));
    check_allocated(&found, expected, counts, size);
    OK(tutti_gather_allocating(world, own, rank, TUTTI_INT32, root, &found, NULL, NULL));
    check_allocated(&found, expected, counts, rank == root ? size : 0);
    OK(tutti_scatter_allocating(world, rank == root ? all : NULL, roots_counts, TUTTI_INT32, root, &found, NULL, NULL));
    memset(counts, 0, sizeof counts);
    counts[root] = rank;
    check_allocated(&found, own, counts, size);
}

/// Every rank sends r + 1 elements to rank r.
static void a_ragged_alltoall_takes_the_counts_or_finds_them_out(void) {
    size_t splits[most_ranks];
    size_t counts[most_ranks];
    int in[most_ranks * most_ranks];
    int* next = in;
    for (int to = 0; to < size; ++to) {
        splits[to] = to + 1;
        counts[to] = rank + 1;
        for (int index = 0; index <= to; ++index) *next++ = item(rank, to);
    }
    int out[most_ranks * most_ranks] = {0};
    OK(tutti_alltoall_ragged(world, in, splits, out, counts, TUTTI_INT32, NULL, NULL));
    for (int index = 0; index < size * (rank + 1); ++index) CHECK(out[index] == item(index / (rank + 1), rank));

    tutti_ragged* found = NULL;
    tutti_future* future = NULL;
    OK(tutti_alltoall_allocating(world, in, splits, TUTTI_INT32, &found, NULL, &future));
    memset(splits, 0, sizeof splits);  // they were copied
    OK(tutti_wait(&future));
    check_allocated(&found, out, counts, size);
}

static void each_rank_may_have_a_separate_buffer(void) {
    const int root = size - 1;
    int sent[most_ranks][2] = {{0}};  // the second of each is a gap
    int got[most_ranks][2] = {{0}};
    const void* ins[most_ranks];
    void* outs[most_ranks];
    for (int peer = 0; peer < size; ++peer) {
        sent[peer][0] = item(rank, peer);
        ins[peer] = sent[peer];
        outs[peer] = got[peer];
    }
    OK(tutti_alltoall_separate(world, ins, outs, 1, TUTTI_INT32, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(got[from][0] == item(from, rank) && got[from][1] == 0);

    int one = item(rank, 7);
    OK(tutti_allgather_separate(world, &one, outs, 1, TUTTI_INT32, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(got[from][0] == item(from, 7) && got[from][1] == 0);

    one = item(rank, 8);
    OK(tutti_gather_separate(world, &one, rank == root ? outs : NULL, 1, TUTTI_INT32, root, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(got[from][0] == item(from, rank == root ? 8 : 7));

    OK(tutti_scatter_separate(world, rank == root ? ins : NULL, &one, 1, TUTTI_INT32, root, NULL, NULL));
    CHECK(one == item(root, rank));

    OK(tutti_reduce_scatter_separate(world, ins, &one, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(one == 100 * triangle(size - 1) + size * (rank + 1));
}

static void a_group_may_mix_types(void) {
    int number = rank + 1;
    double halves[2] = {0.5, 0.5 * rank};
    const tutti_pair in_place[] = {{&number, &number, 1, TUTTI_INT32}, {halves, halves, 2, TUTTI_FLOAT64}};
    OK(tutti_allreduce_grouped(world, in_place, 2, TUTTI_SUM, NULL, NULL));
    CHECK(number == triangle(size) && halves[0] == 0.5 * size && halves[1] == 0.5 * triangle(size - 1));

    const uint8_t byte = (uint8_t)(rank + 1);
    int numbers[most_ranks] = {0};
    uint8_t bytes[most_ranks] = {0};
    const tutti_pair gathers[] = {{&rank, numbers, 1, TUTTI_INT32}, {&byte, bytes, 1, TUTTI_UINT8}};
    OK(tutti_allgather_grouped(world, gathers, 2, NULL, NULL));
    for (int from = 0; from < size; ++from) CHECK(numbers[from] == from && bytes[from] == from + 1);

    uint8_t sum = 0;
    const tutti_pair sums[] = {{numbers, &number, 1, TUTTI_INT32}, {bytes, &sum, 1, TUTTI_UINT8}};
    OK(tutti_reduce_scatter_grouped(world, sums, 2, TUTTI_SUM, NULL, NULL));
    CHECK(number == size * rank && sum == size * (rank + 1));
}

static void all_and_any_count_the_votes(void) {
    bool result = false;
    OK(tutti_any(world, rank == 0, &result, NULL, NULL));
    CHECK(result);
    OK(tutti_all(world, rank == 0, &result, NULL, NULL));
    CHECK(result == (size == 1));
}

static void mapped_memory_serves_as_a_buffer(void) {
    const size_t count = 300000;
    void* memory = NULL;
    OK(tutti_allocate_mapped(count * sizeof(int), &memory));
    CHECK((uintptr_t)memory % 128 == 0);
    int* const numbers = memory;
    for (size_t index = 0; index < count; ++index) numbers[index] = rank + 1;
    OK(tutti_allreduce(world, numbers, numbers, count, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(numbers[0] == triangle(size) && numbers[count - 1] == triangle(size));
    tutti_free_mapped(memory, count * sizeof(int));
}

void test_collectives(void) {
    RUN_IN_JOB(a_broadcast_copies_the_elements_of_the_root_whatever_their_size);
    RUN_IN_JOB(the_count_is_that_of_one_part);
    RUN_IN_JOB(buffers_without_elements_may_be_null);
    RUN_IN_JOB(ragged_parts_lie_one_after_another);
    RUN_IN_JOB(a_ragged_alltoall_takes_the_counts_or_finds_them_out);
    RUN_IN_JOB(each_rank_may_have_a_separate_buffer);
    RUN_IN_JOB(a_group_may_mix_types);
    RUN_IN_JOB(all_and_any_count_the_votes);
    RUN_IN_JOB(mapped_memory_serves_as_a_buffer);
}
