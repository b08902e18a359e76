// The text on which a language model trains.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace example {

/// Reads a file, or those files of a folder that end in .txt or have no extension, in the order of their names. It
/// drops byte order marks, and ends all lines alike. Throws `FileError` unless that gives `least` bytes of text.
std::string read_text(const std::filesystem::path& path, std::size_t least);

}  // namespace example
