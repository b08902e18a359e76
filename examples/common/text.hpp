// A text as the tokens of a language model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace example {

/// A token is one of the bytes that occur in the text.
struct Text {
    std::string alphabet;  ///< The byte of each token.
    std::vector<std::uint8_t> tokens;
};

/// Reads a file, or those files of a folder that end in .txt or have no extension, in the order of their names. It
/// drops byte order marks, and ends all lines alike. Throws `FileError` unless that gives `least` bytes of text.
Text read_text(const std::filesystem::path& path, std::size_t least);

}  // namespace example
