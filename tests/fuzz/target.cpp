#include "fuzz/target.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace tutti::fuzz {

void require(bool holds, std::source_location place) {
    if (holds) return;
    std::fprintf(stderr, "%s:%u: the property does not hold\n", place.file_name(), place.line());
    std::abort();
}

std::string_view take_until(std::string_view& text, char end) {
    const std::string_view taken = text.substr(0, text.find(end));
    text.remove_prefix(std::min(taken.size() + 1, text.size()));
    return taken;
}

unsigned take_byte(std::string_view& text) {
    if (text.empty()) return 0;
    const auto byte = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    return byte;
}

const std::filesystem::path& scratch_folder() {
    static const std::filesystem::path folder = [] {
        std::string name = std::filesystem::temp_directory_path() / "tutti-fuzz-XXXXXX";
        require(::mkdtemp(name.data()) != nullptr);
        return name;
    }();
    [[maybe_unused]] static const int registered = std::atexit([] { std::filesystem::remove_all(folder); });
    return folder;
}

void write_file(const std::filesystem::path& path, std::string_view content) {
    std::filesystem::remove(path);  // a file system may flush a file that is truncated
    require((std::ofstream(path, std::ios::binary) << content << std::flush).good());
}

}  // namespace tutti::fuzz
