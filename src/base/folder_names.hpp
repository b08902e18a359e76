#pragma once

#include <dirent.h>

#include <cerrno>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

/// The names in a folder, or as many as can be listed. If it cannot be opened, `errno` says why. Unlike
/// `std::filesystem::directory_iterator`, this throws when memory runs out, and does not end the process.
inline std::vector<std::string> names_in_folder(const char* path) {
    const auto close = [](DIR* opened) { ::closedir(opened); };
    const std::unique_ptr<DIR, decltype(close)> folder(::opendir(path), close);
    if (!folder && errno == ENOMEM) throw std::bad_alloc();
    std::vector<std::string> names;
    while (const dirent* const entry = folder ? ::readdir(folder.get()) : nullptr) {
        if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
    }
    return names;
}

}  // namespace tutti::detail
