#pragma once

#include <cstddef>
#include <filesystem>

namespace tutti::detail {

/// About how many more bytes this process can fill before its machine or one of its control groups runs out. `root`
/// stands for that of the file system.
std::size_t available_memory(const std::filesystem::path& root = "/");

}  // namespace tutti::detail
