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

/// Which part of some samples a rank works on.
struct Share {
    /// The ranks' parts are consecutive, and differ in size by at most one. A part may be empty.
    std::span<const std::size_t> of(std::span<const std::size_t> samples) const;

    int rank = 0;
    int ranks = 1;
};

/// A rank's share of a global batch, as a model takes it.
struct Batch {
    /// Replaces the contents by this rank's `share` of the `samples`, which are indices into `dataset`.
    void fill(const Dataset& dataset, std::span<const std::size_t> samples, Share share);

    std::size_t size() const { return labels.size(); }

    std::size_t global_size = 0;  ///< Samples on all ranks together.
    std::vector<float> inputs;    ///< A row for each sample.
    std::vector<std::uint8_t> labels;
};

}  // namespace example
