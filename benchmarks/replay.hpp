// The gradients of two well-known models, and a stand-in for the backward pass that makes them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace benchmark {

struct Tensor {
    std::size_t count;
    double work;  ///< Its share of the backward pass is in proportion to this: the multiplications for one sample.
};

inline void add_layer(std::vector<Tensor>& tensors, std::size_t weights, double uses_of_each, std::size_t biases) {
    tensors.push_back({weights, static_cast<double>(weights) * uses_of_each});
    tensors.push_back({biases, 0});
}

/// In the order of the forward pass: 161 tensors, 102 MB.
inline std::vector<Tensor> resnet50() {
    std::vector<Tensor> tensors;
    const auto convolution = [&](std::size_t in, std::size_t out, std::size_t kernel, double side) {
        const std::size_t count = in * out * kernel * kernel;
        add_layer(tensors, count, side * side, out);
        tensors.push_back({out, 0});  // batch normalisation has two vectors
    };
    convolution(3, 64, 7, 112);
    std::size_t in = 64;
    double side = 56;
    for (std::size_t width = 64; const int blocks : {3, 4, 6, 3}) {
        for (int block = 0; block < blocks; ++block) {
            convolution(in, width, 1, side);
            convolution(width, width, 3, side);
            convolution(width, 4 * width, 1, side);
            if (block == 0) convolution(in, 4 * width, 1, side);
            in = 4 * width;
        }
        width *= 2;
        side /= 2;
    }
    add_layer(tensors, in * 1000, 1, 1000);
    return tensors;
}

/// 199 tensors, 438 MB. The embeddings are looked up, not multiplied.
inline std::vector<Tensor> bert_base() {
    constexpr std::size_t width = 768;
    std::vector<Tensor> tensors{{30'522 * width, 0}, {512 * width, 0}, {2 * width, 0}};
    const auto normalisation = [&] { add_layer(tensors, width, 0, width); };
    const auto linear = [&](std::size_t in, std::size_t out) { add_layer(tensors, in * out, 1, out); };
    normalisation();
    for (int layer = 0; layer < 12; ++layer) {
        for (int part = 0; part < 4; ++part) linear(width, width);
        normalisation();
        linear(width, 4 * width);
        linear(4 * width, width);
        normalisation();
    }
    linear(width, width);
    return tensors;
}

/// From the words `resnet|bert MILLISECONDS sleeping|busy REPEATS`.
struct Replay {
    using Clock = std::chrono::steady_clock;

    explicit Replay(const std::vector<std::string>& words) {
        if (words.size() < 4 || (words[0] != "resnet" && words[0] != "bert") ||
            (words[2] != "sleeping" && words[2] != "busy"))
            throw std::invalid_argument("the arguments are: resnet|bert MILLISECONDS sleeping|busy REPEATS");
        tensors = words[0] == "bert" ? bert_base() : resnet50();
        seconds = std::stod(words[1]) / 1000;
        is_busy = words[2] == "busy";
        repeats = std::stoi(words[3]);
        double total = 0;
        for (const Tensor& tensor : tensors) total += tensor.work;
        for (Tensor& tensor : tensors) tensor.work /= total;
    }

    /// Calls `report(index)` for each tensor, from the last to the first, in a pass of `length` seconds. A sleeping
    /// pass keeps its own time, as an accelerator does. A busy one needs that much of this thread's core.
    template <class Report>
    void backward(double length, Report report) const {
        Clock::time_point due = Clock::now();
        for (std::size_t index = tensors.size(); index-- > 0;) {
            const double share = length * tensors[index].work;
            due += std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(share));
            if (!is_busy) std::this_thread::sleep_until(due);
            for (const double end = thread_seconds() + share; is_busy && thread_seconds() < end;) {
            }
            report(index);
        }
    }

    static double thread_seconds() {
        timespec time{};
        ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
    }

    std::vector<Tensor> tensors;
    double seconds = 0;
    bool is_busy = false;
    int repeats = 0;
};

}  // namespace benchmark
