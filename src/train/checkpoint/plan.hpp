// Which saved bytes go into which buffer.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "train/checkpoint/call.hpp"
#include "train/checkpoint/manifest.hpp"

namespace tutti::detail::checkpoint {

/// Some bytes of a saved part, and where they go.
struct FileRead {
    const Description* tensor;
    const Manifest::Part* part;
    std::size_t skipped_bytes;
    Buffer target;
    std::size_t part_offset = 0;  ///< In the file. Known once it is verified.
};

/// By the index of the file.
using FileReads = std::map<std::size_t, std::vector<FileRead>>;

/// This member's transfers, which point into `call` and `manifest`. Throws `Errc::mismatch` if the checkpoint has
/// other tensors.
FileReads plan(const CheckpointCall& call, const TensorTable& table, const Manifest& manifest);

/// The names of the added tensors of which some saved copy goes to no member.
std::vector<std::string_view> tensors_with_dropped_copies(const TensorTable& table, const Manifest& manifest);

}  // namespace tutti::detail::checkpoint
