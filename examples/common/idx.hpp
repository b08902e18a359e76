// IDX, the file format of MNIST and its relatives: a magic number, big-endian 32-bit dimensions, then the values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

/// A file that cannot be used. The message begins with its path.
class FileError : public std::runtime_error {
public:
    FileError(const std::filesystem::path& path, const std::string& problem)
        : std::runtime_error(path.string() + ": " + problem) {}
};

struct IdxArray {
    std::vector<std::size_t> shape;    ///< No extent is zero.
    std::vector<std::uint8_t> values;  ///< Row by row.
};

inline constexpr std::size_t max_idx_values = std::size_t{1} << 31;

/// Reads an array of unsigned bytes that has `dimensions` dimensions, from a file that is gzipped or not. Throws
/// `FileError`.
IdxArray read_idx(const std::filesystem::path& path, std::uint8_t dimensions);

}  // namespace example
