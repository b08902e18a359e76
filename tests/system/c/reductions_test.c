// For three ranks.
#include "cases.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void each_op_has_its_meaning(void) {
    const int inputs[] = {7, 13, 22};
    const struct {
        tutti_op op;
        int result;
    } ops[] = {{TUTTI_SUM, 42}, {TUTTI_AVERAGE, 14}, {TUTTI_PRODUCT, 2002}, {TUTTI_MIN, 7},
               {TUTTI_MAX, 22}, {TUTTI_BIT_AND, 4},  {TUTTI_BIT_OR, 31},    {TUTTI_BIT_XOR, 28}};
    for (size_t index = 0; index < sizeof ops / sizeof *ops; ++index) {
        int result = 0;
        OK(tutti_allreduce(world, &inputs[rank], &result, 1, TUTTI_INT32, ops[index].op, NULL, NULL));
        CHECK(result == ops[index].result);
    }
    float equal[2] = {3, 4};
    OK(tutti_allreduce(world, equal, equal, 2, TUTTI_FLOAT32, TUTTI_ADASUM, NULL, NULL));
    CHECK(equal[0] == 3 && equal[1] == 4);
}

/// Rank 0 has `first` and the others `rest`. A wrong size would reach the next element, or miss a part of this one.
#define CHECK_REDUCTION(element, type, op, first, rest, expected)            \
    do {                                                                     \
        element values[2] = {rank == 0 ? (first) : (rest), (rest)};          \
        OK(tutti_allreduce(world, values, values, 1, type, op, NULL, NULL)); \
        CHECK(values[0] == (expected) && values[1] == (rest));               \
    } while (0)

static void each_type_has_its_size_and_its_arithmetic(void) {
    CHECK_REDUCTION(int8_t, TUTTI_INT8, TUTTI_MIN, -1, 1, -1);
    CHECK_REDUCTION(int16_t, TUTTI_INT16, TUTTI_MIN, -1, 1, -1);
    CHECK_REDUCTION(int32_t, TUTTI_INT32, TUTTI_MIN, -1, 1, -1);
    CHECK_REDUCTION(int64_t, TUTTI_INT64, TUTTI_MIN, -1, 1, -1);
    CHECK_REDUCTION(uint8_t, TUTTI_UINT8, TUTTI_MAX, UINT8_MAX, 1, UINT8_MAX);
    CHECK_REDUCTION(uint16_t, TUTTI_UINT16, TUTTI_MAX, UINT16_MAX, 1, UINT16_MAX);
    CHECK_REDUCTION(uint32_t, TUTTI_UINT32, TUTTI_MAX, UINT32_MAX, 1, UINT32_MAX);
    CHECK_REDUCTION(uint64_t, TUTTI_UINT64, TUTTI_MAX, UINT64_MAX, 1, UINT64_MAX);
    CHECK_REDUCTION(bool, TUTTI_BOOL, TUTTI_SUM, false, true, true);
    CHECK_REDUCTION(float, TUTTI_FLOAT32, TUTTI_SUM, 0.5, 1, 2.5);
    CHECK_REDUCTION(double, TUTTI_FLOAT64, TUTTI_SUM, 0.5, 1, 2.5);

    // The bits of 2 + 1 + 1 = 4.
    CHECK_REDUCTION(uint16_t, TUTTI_FLOAT16, TUTTI_SUM, 0x4000, 0x3c00, 0x4400);
    CHECK_REDUCTION(uint16_t, TUTTI_BFLOAT16, TUTTI_SUM, 0x4000, 0x3f80, 0x4080);
    CHECK_REDUCTION(uint8_t, TUTTI_FLOAT8_E4M3FN, TUTTI_SUM, 0x40, 0x38, 0x48);
    CHECK_REDUCTION(uint8_t, TUTTI_FLOAT8_E5M2, TUTTI_SUM, 0x40, 0x3c, 0x44);

    // The cube of 2i.
    float narrow[2] = {0, 2};
    double wide[2] = {0, 2};
    OK(tutti_allreduce(world, narrow, narrow, 1, TUTTI_COMPLEX64, TUTTI_PRODUCT, NULL, NULL));
    OK(tutti_allreduce(world, wide, wide, 1, TUTTI_COMPLEX128, TUTTI_PRODUCT, NULL, NULL));
    CHECK(narrow[0] == 0 && narrow[1] == -8 && wide[0] == 0 && wide[1] == -8);
}

static void scales_apply_before_and_after_and_may_be_zero(void) {
    const double two = 2;
    const double half = 0.5;
    const double zero = 0;
    const double one = 1;
    double result = -1;
    OK(tutti_allreduce(world, &one, &result, 1, TUTTI_FLOAT64, TUTTI_PRODUCT,
                       &(tutti_options){.prescale = &two, .postscale = &half}, NULL));
    CHECK(result == 4);
    OK(tutti_reduce(world, &one, &result, 1, TUTTI_FLOAT64, TUTTI_SUM, 1, &(tutti_options){.postscale = &zero}, NULL));
    CHECK(result == (rank == 1 ? 0 : 4));
}

static void scans_give_the_prefixes(void) {
    const int own = rank + 1;
    int prefix = -1;
    OK(tutti_scan(world, &own, &prefix, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(prefix == triangle(rank + 1));
    OK(tutti_exclusive_scan(world, &own, &prefix, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(prefix == triangle(rank));
}

static void a_reduce_scatter_gives_equal_or_ragged_parts(void) {
    const int in[6] = {1, 2, 3, 4, 5, 6};
    int out[4] = {0};
    OK(tutti_reduce_scatter(world, in, out, 2, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(out[0] == 3 * (2 * rank + 1) && out[1] == 3 * (2 * rank + 2) && out[2] == 0);

    const size_t counts[] = {4, 0, 2};
    const int expected[3][4] = {{3, 6, 9, 12}, {0}, {15, 18}};
    memset(out, 0, sizeof out);
    OK(tutti_reduce_scatter_ragged(world, in, out, counts, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(memcmp(out, expected[rank], sizeof out) == 0);
}

/// A number, with the base to the power of its length.
struct Digits {
    int value;
    int scale;
    int index;
};

/// Writes one number after the other, which shows the order. `context` has the status to return.
static int append(const void* left, const void* right, void* out, size_t count, void* context) {
    const struct Digits* const first = left;
    const struct Digits* const second = right;
    struct Digits* const both = out;
    for (size_t index = 0; index < count; ++index) {
        both[index] = (struct Digits){first[index].value * second[index].scale + second[index].value,
                                      first[index].scale * second[index].scale, first[index].index};
    }
    return *(int*)context;
}

static bool has_digits(const struct Digits* digits, int first_index, int count, int value) {
    for (int index = 0; index < count; ++index) {
        if (digits[index].value != value || digits[index].index != first_index + index) return false;
    }
    return true;
}

static void the_programs_own_reduction_is_applied_in_rank_order(void) {
    int status = 0;
    const tutti_options own = {.combine = append, .combine_context = &status};
    const tutti_type type = TUTTI_OPAQUE(sizeof(struct Digits));
    for (int part = 1; part <= 30000; part *= 30000) {
        const int count = 3 * part;
        struct Digits* const in = calloc(2 * (size_t)count, sizeof *in);
        struct Digits* const out = in + count;
        for (int index = 0; index < count; ++index) in[index] = (struct Digits){rank + 1, 10, index};

        OK(tutti_reduce(world, in, out, count, type, TUTTI_COMBINE, 2, &own, NULL));
        CHECK(rank != 2 || has_digits(out, 0, count, 123));
        OK(tutti_reduce_scatter(world, in, out, part, type, TUTTI_COMBINE, &own, NULL));
        CHECK(has_digits(out, rank * part, part, 123));

        const size_t counts[] = {1, 0, count - 1};
        OK(tutti_reduce_scatter_ragged(world, in, out, counts, type, TUTTI_COMBINE, &own, NULL));
        CHECK(has_digits(out, rank == 0 ? 0 : 1, (int)counts[rank], 123));

        const void* const ins[] = {in, in + part, in + 2 * part};
        memset(out, 0, count * sizeof *out);
        OK(tutti_reduce_scatter_separate(world, ins, out, part, type, TUTTI_COMBINE, &own, NULL));
        CHECK(has_digits(out, rank * part, part, 123));

        const int prefixes[] = {1, 12, 123};
        OK(tutti_scan(world, in, out, count, type, TUTTI_COMBINE, &own, NULL));
        CHECK(has_digits(out, 0, count, prefixes[rank]));
        OK(tutti_exclusive_scan(world, in, out, count, type, TUTTI_COMBINE, &own, NULL));
        CHECK(has_digits(out, 0, count, prefixes[rank == 0 ? 0 : rank - 1]));

        tutti_future* future = NULL;
        OK(tutti_allreduce(world, in, in, count, type, TUTTI_COMBINE, &own, &future));
        OK(tutti_wait(&future));
        CHECK(has_digits(in, 0, count, 123));
        free(in);
    }
}

static void a_reduction_of_the_programs_that_fails_is_an_error_on_every_rank(void) {
    int status = 42;
    struct Digits digits = {rank, 10, 0};
    const tutti_options own = {.combine = append, .combine_context = &status};
    CHECK(tutti_allreduce(world, &digits, &digits, 1, TUTTI_OPAQUE(sizeof digits), TUTTI_COMBINE, &own, NULL) !=
          TUTTI_OK);
    CHECK(has_said("returned 42"));
}

static void the_programs_own_reduction_takes_no_scale(void) {
    double number = 2;
    const tutti_options scaled = {.postscale = &number, .combine = append};
    REFUSED(tutti_allreduce(world, &number, &number, 1, TUTTI_FLOAT64, TUTTI_COMBINE, &scaled, NULL), "no scales");
}

static void a_quantized_allreduce_keeps_its_error_in_the_residual(void) {
    int hosts = 0;
    float data[2] = {100, 1};
    float residual[2] = {0, 0};
    OK(tutti_host_count(world, &hosts));
    OK(tutti_allreduce_quantized(world, data, residual, 2, 4, TUTTI_SUM, NULL, NULL));
    OK(tutti_allreduce(world, residual, residual, 2, TUTTI_FLOAT32, TUTTI_SUM, NULL, NULL));
    CHECK(data[0] + residual[0] == 300);
    CHECK(hosts > 1 ? data[1] == 0 && residual[1] == 3 : data[1] == 3 && residual[1] == 0);

    data[0] = 127 * (float)rank;
    OK(tutti_allreduce_quantized(world, data, NULL, 1, 8, TUTTI_AVERAGE, NULL, NULL));
    CHECK(data[0] > 126 && data[0] < 128);
    const double two = 2;
    REFUSED(tutti_allreduce_quantized(world, data, NULL, 2, 8, TUTTI_SUM, &(tutti_options){.prescale = &two}, NULL),
            "a scale");
}

void test_reductions(void) {
    RUN_IN_JOB(each_op_has_its_meaning);
    RUN_IN_JOB(each_type_has_its_size_and_its_arithmetic);
    RUN_IN_JOB(scales_apply_before_and_after_and_may_be_zero);
    RUN_IN_JOB(a_quantized_allreduce_keeps_its_error_in_the_residual);
    RUN_IN_JOB(scans_give_the_prefixes);
    RUN_IN_JOB(a_reduce_scatter_gives_equal_or_ragged_parts);
    RUN_IN_JOB(the_programs_own_reduction_is_applied_in_rank_order);
    RUN_IN_JOB(the_programs_own_reduction_takes_no_scale);
    RUN_IN_JOB(a_reduction_of_the_programs_that_fails_is_an_error_on_every_rank);
}
