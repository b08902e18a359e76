// The file that says what a checkpoint is. docs/checkpoints.md defines the format, which must stay readable.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "train/checkpoint/tensor.hpp"

namespace tutti::detail::checkpoint {

inline constexpr std::string_view manifest_name = "tutti-checkpoint.json";
inline constexpr std::size_t max_manifest_bytes = std::size_t{1} << 28;

struct Manifest {
    struct File {
        std::string name;
        std::size_t bytes = 0;
        std::string header_checksum;
    };

    /// One copy or shard of a tensor, which its file has under the tensor's name.
    struct Part {
        std::size_t file = 0;
        Extents shape;
        std::string checksum;
    };

    /// It has either copies or shards.
    struct Tensor {
        ElementType type = ElementType::uint8;
        std::vector<Part> shared;  ///< In the order of the sets' first members.
        std::vector<Part> own;     ///< In the order of ranks.
        std::vector<Part> shards;  ///< In the order of rows.
    };

    std::int64_t step = 0;
    std::size_t ranks = 0;
    std::vector<File> files;
    std::map<std::string, Tensor> tensors;
};

std::string encode_manifest(const Manifest& manifest);

/// Trusts nothing. Throws `Errc::mismatch` for a newer format, and `Errc::invalid_argument` for a damaged text.
Manifest decode_manifest(std::string_view text);

}  // namespace tutti::detail::checkpoint
