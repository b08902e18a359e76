// LightGBM's data-parallel training, with tutti as its network. Try it with: tutti run -n 4 lightgbm
//
// Each rank has samples of its own, and all ranks grow the same trees. LightGBM asks for two collectives, and says only
// at run time what an element is and how to add two, so this program uses the C API.
#include <tutti/tutti.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

// The wheel from PyPI has no headers, so here is what the program needs of <LightGBM/c_api.h>.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
const char* LGBM_GetLastError();
int LGBM_NetworkInitWithFunctions(int ranks, int rank, void* reduce_scatter, void* allgather);
int LGBM_NetworkFree();
int LGBM_DatasetCreateFromMat(const void* data, int type, std::int32_t rows, std::int32_t columns, int is_row_major,
                              const char* parameters, void* reference, void** dataset);
int LGBM_DatasetSetField(void* dataset, const char* field, const void* data, int count, int type);
int LGBM_DatasetFree(void* dataset);
int LGBM_BoosterCreate(void* dataset, const char* parameters, void** booster);
int LGBM_BoosterUpdateOneIter(void* booster, int* is_finished);
int LGBM_BoosterPredictForMat(void* booster, const void* data, int type, std::int32_t rows, std::int32_t columns,
                              int is_row_major, int kind, int first_iteration, int iterations, const char* parameters,
                              std::int64_t* count, double* predictions);
int LGBM_BoosterSaveModelToString(void* booster, int first_iteration, int iterations, int importance,
                                  std::int64_t capacity, std::int64_t* length, char* text);
int LGBM_BoosterFree(void* booster);
}
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr int float32 = 0;  // C_API_DTYPE_FLOAT32
constexpr int rows = 2000;  // on each rank
constexpr int features = 5;

// LightGBM passes no context to its network functions.
tutti_set* world = nullptr;
int rank = 0;

[[noreturn]] void fail(const char* message) {
    std::fprintf(stderr, "lightgbm: %s\n", message);
    std::exit(EXIT_FAILURE);
}

void check(tutti_status status) {
    if (status != TUTTI_OK) fail(tutti_error_message());
}

void check_lightgbm(int status) {
    if (status != 0) fail(LGBM_GetLastError());
}

// ---- The network. LightGBM counts in bytes, and its blocks, one for each rank, lie one after another. It may
// pass one buffer as both input and output, so both functions work in place on this rank's block.

using Bytes = std::int32_t;
using Reducer = void (*)(const char* from, char* into, int value_size, Bytes length);

struct Reduction {
    Reducer reducer;
    int value_size;
    int element_size;
};

int combine(const void* left, const void* right, void* out, std::size_t count, void* context) {
    const auto& reduction = *static_cast<const Reduction*>(context);
    const auto length = static_cast<Bytes>(count) * reduction.element_size;
    std::memcpy(out, left, length);
    reduction.reducer(static_cast<const char*>(right), static_cast<char*>(out), reduction.value_size, length);
    return 0;
}

void reduce_scatter(char* in, Bytes /*in_length*/, int value_size, const Bytes* starts, const Bytes* lengths,
                    int blocks, char* out, Bytes /*capacity*/, const Reducer& reducer) {
    // A histogram has pairs of values, and the reducers for quantised gradients take only whole pairs.
    const bool has_pairs = std::all_of(lengths, lengths + blocks, [&](Bytes n) { return n % (2 * value_size) == 0; });
    Reduction reduction{reducer, value_size, has_pairs ? 2 * value_size : value_size};
    std::vector<std::size_t> counts(lengths, lengths + blocks);
    for (std::size_t& count : counts) count /= reduction.element_size;

    tutti_options options{};
    options.combine = combine;
    options.combine_context = &reduction;
    char* const own = in + starts[rank];
    check(tutti_reduce_scatter_ragged(world, in, own, counts.data(), TUTTI_OPAQUE(reduction.element_size),
                                      TUTTI_COMBINE, &options, nullptr));
    std::memmove(out, own, lengths[rank]);
}

void allgather(char* in, Bytes in_length, const Bytes* starts, const Bytes* lengths, int blocks, char* out,
               Bytes /*capacity*/) {
    const std::vector<std::size_t> counts(lengths, lengths + blocks);
    char* const own = out + starts[rank];
    if (in_length > 0) std::memmove(own, in, in_length);
    check(tutti_allgather_ragged(world, own, out, counts.data(), TUTTI_UINT8, nullptr, nullptr));
}

// ---- The training, which knows nothing of the network.

/// Points in a cube. The label says whether a point's first three coordinates lie within a ball.
struct Samples {
    explicit Samples(unsigned seed) : values(rows * features), labels(rows) {
        std::mt19937 random(seed);
        for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
        for (int row = 0; row < rows; ++row) {
            const float* const x = &values[row * features];
            labels[row] = x[0] * x[0] + x[1] * x[1] + x[2] * x[2] < 1 ? 1 : 0;
        }
    }

    std::vector<float> values;
    std::vector<float> labels;
};

double accuracy_of(void* booster, const Samples& samples) {
    std::vector<double> predictions(rows);
    std::int64_t count = 0;
    check_lightgbm(LGBM_BoosterPredictForMat(booster, samples.values.data(), float32, rows, features, 1, 0, 0, -1,
                                             "num_threads=1", &count, predictions.data()));
    int right = 0;
    for (int row = 0; row < rows; ++row) right += (predictions[row] > 0.5) == (samples.labels[row] == 1) ? 1 : 0;
    return static_cast<double>(right) / rows;
}

std::string text_of(void* booster) {
    std::int64_t length = 0;
    check_lightgbm(LGBM_BoosterSaveModelToString(booster, 0, -1, 0, 0, &length, nullptr));
    std::string text(length, '\0');
    check_lightgbm(LGBM_BoosterSaveModelToString(booster, 0, -1, 0, length, &length, text.data()));
    return text;
}

void train(const std::string& parameters) {
    const Samples samples(rank + 1);
    void* dataset = nullptr;
    void* booster = nullptr;
    check_lightgbm(LGBM_DatasetCreateFromMat(samples.values.data(), float32, rows, features, 1, parameters.c_str(),
                                             nullptr, &dataset));
    check_lightgbm(LGBM_DatasetSetField(dataset, "label", samples.labels.data(), rows, float32));
    check_lightgbm(LGBM_BoosterCreate(dataset, parameters.c_str(), &booster));
    for (int tree = 0, is_finished = 0; tree < 40 && is_finished == 0; ++tree)
        check_lightgbm(LGBM_BoosterUpdateOneIter(booster, &is_finished));

    std::printf("rank %d has the model %016zx, whose accuracy on new samples is %.3f\n", rank,
                std::hash<std::string>()(text_of(booster)), accuracy_of(booster, Samples(0)));
    check_lightgbm(LGBM_BoosterFree(booster));
    check_lightgbm(LGBM_DatasetFree(dataset));
}

}  // namespace

// The arguments are parameters of LightGBM, such as num_leaves=63.
int main(int count, char** arguments) {
    tutti_runtime* runtime = nullptr;
    int size = 0;
    check(tutti_join(nullptr, &runtime));
    check(tutti_world(runtime, &world));
    check(tutti_rank(world, &rank));
    check(tutti_size(world, &size));
    check_lightgbm(LGBM_NetworkInitWithFunctions(size, rank, reinterpret_cast<void*>(reduce_scatter),
                                                 reinterpret_cast<void*>(allgather)));

    std::string parameters;  // of two values for one name, LightGBM takes the first
    for (int index = 1; index < count; ++index) parameters += std::string(arguments[index]) + " ";
    train(parameters +
          "objective=binary tree_learner=data pre_partition=true num_threads=1 verbosity=-1 num_machines=" +
          std::to_string(size));

    check_lightgbm(LGBM_NetworkFree());
    tutti_set_destroy(&world);
    check(tutti_leave(&runtime));
}
