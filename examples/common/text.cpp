#include "text.hpp"

#include "idx.hpp"

#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

namespace example {
namespace {

void append_text(const std::filesystem::path& path, std::string& text) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw FileError(path, "cannot be read: " + std::generic_category().message(errno));
    const std::size_t start = text.size();
    char last = 0;
    for (char byte = 0; file.get(byte); last = byte) {
        if (byte == 0) throw FileError(path, "is binary, compressed or UTF-16; save it as UTF-8 text");
        if (byte != '\n' || last != '\r') text += byte == '\r' ? '\n' : byte;
    }
    if (file.bad()) throw FileError(path, "cannot be read to its end");
    if (text.compare(start, 3, "\xEF\xBB\xBF") == 0) text.erase(start, 3);
}

std::set<std::filesystem::path> text_files_in(const std::filesystem::path& path) {
    if (!is_directory(path)) return {path};
    std::set<std::filesystem::path> files;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(path)) {
        const bool is_hidden = file.filename().native().starts_with('.');
        if (is_regular_file(file) && !is_hidden && (!file.has_extension() || file.extension() == ".txt"))
            files.insert(file);
    }
    if (files.empty()) throw FileError(path, "has no file that ends in .txt or has no extension");
    return files;
}

}  // namespace

std::string read_text(const std::filesystem::path& path, std::size_t least) {
    if (!exists(path)) throw FileError(path, "does not exist; give --text, or install Debian's package fortunes");
    std::string bytes;
    for (const std::filesystem::path& file : text_files_in(path)) append_text(file, bytes);
    if (bytes.size() < least) {
        throw FileError(path, "has " + std::to_string(bytes.size()) +
                                  " bytes of text, but this batch and context need " + std::to_string(least));
    }
    return bytes;
}

}  // namespace example
