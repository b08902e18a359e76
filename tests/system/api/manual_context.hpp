// What the manual's fragments of code take for granted. It is only compiled, never linked.
#pragma once

#include <tutti/cuda.hpp>
#include <tutti/opencl.hpp>
#include <tutti/train.hpp>
#include <tutti/tutti.hpp>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

namespace given {

using namespace tutti;
using Floats = std::vector<float>;

extern ProcessSet world;
extern Runtime runtime;
extern train::Checkpoint checkpoint;
extern train::Elastic elastic;
extern train::Trainer trainer;
extern train::Strategy strategy;
extern Share share;
extern int left, right, width, rows;
extern std::size_t class_count, count;
extern std::int64_t steps;
extern Floats boxes, classes, edge, embeddings, embedding_gradient, features, feature_gradient, gathered_gradient, halo,
    moments, momentum, trunk, weights;
extern std::vector<std::int64_t> counters, labels;
extern float* gradient;
extern cuda::Stream stream;

// NOLINTBEGIN(readability-identifier-naming): CUDA's own
using cudaGraph_t = CUgraph_st*;
inline constexpr int cudaStreamCaptureModeThreadLocal = 1;
void cudaStreamBeginCapture(cuda::Stream captured, int mode);
void cudaStreamEndCapture(cuda::Stream captured, cudaGraph_t* graph);
// NOLINTEND(readability-identifier-naming)

struct Layer : Floats {
    std::string name;
    Floats weights;
};
extern std::vector<Layer> layers;

struct Batch {};
extern std::vector<Batch> batches;

struct Data {
    std::size_t size() const;
};
extern Data data;

struct State {
    bool is_done() const;

    int step = 0;
};

struct Optimizer {
    void update(std::int64_t step);
};
extern Optimizer optimizer;

struct AnyFunction {
    void operator()(auto&&...) const {}
};
extern AnyFunction backward, forward, update, compute_interior;

Task<> train_one_step(std::int64_t step);
Task<> iterate(ProcessSet& set, State& state);
Task<> advance(ProcessSet set, State& state);

#ifdef DLPACK_DLPACK_H_
extern DLManagedTensor* managed;
#endif

}  // namespace given
