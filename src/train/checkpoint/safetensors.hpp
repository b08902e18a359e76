// A safetensors file is the length of a JSON text in 8 bytes, that text, and the tensors' bytes. Here the first two are
// its header.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "train/checkpoint/file.hpp"
#include "train/checkpoint/tensor.hpp"

namespace tutti::detail::checkpoint {

/// Where a tensor is in a file.
struct ByteRange {
    std::string dtype;
    Extents shape;
    std::size_t offset = 0;  ///< From the start of the file.
    std::size_t bytes = 0;
};

using ByteRanges = std::map<std::string, ByteRange>;

bool is_tensor_name(std::string_view name);

/// "F32" and so on. `type` is neither opaque nor complex.
std::string_view dtype_of(ElementType type);

/// Throws `Errc::invalid_argument` if there is no such type.
ElementType type_of_dtype(std::string_view dtype);

/// The header of a file in which `tensors` follow in this order. Its size is a multiple of 8.
std::string encode_header(std::span<const Tensor* const> tensors);

/// These two throw `Errc::invalid_argument` if the file called `name` is damaged.
std::string read_header(const File& file, std::string_view name);
ByteRanges decode_header(std::string_view header, std::size_t file_bytes, std::string_view name);

}  // namespace tutti::detail::checkpoint
