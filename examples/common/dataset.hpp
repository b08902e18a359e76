#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace example {

inline constexpr std::size_t class_count = 10;
inline constexpr std::size_t max_features = 1 << 16;

/// Grey images, each with a label below `class_count`.
struct Dataset {
    std::size_t size() const { return labels.size(); }

    std::size_t features = 0;  ///< Pixels in an image.
    std::vector<std::uint8_t> pixels;
    std::vector<std::uint8_t> labels;
};

struct Data {
    Dataset training;
    Dataset test;
};

/// Reads the four IDX files that have MNIST's names, with or without ".gz". Throws `FileError`.
Data read_data(const std::filesystem::path& folder);

/// Some samples, as a model takes them.
struct Batch {
    std::vector<float> inputs;  ///< A row for each sample.
    std::vector<std::int64_t> labels;
};

/// `samples` are indices into `dataset`.
Batch make_batch(const Dataset& dataset, std::span<const std::size_t> samples);

}  // namespace example
