#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace tutti::test {

/// The folders in /proc of this process's threads that are called `tutti-helper`.
inline std::vector<std::filesystem::path> helper_threads() {
    std::vector<std::filesystem::path> found;
    for (const std::filesystem::path& thread : std::filesystem::directory_iterator("/proc/self/task")) {
        if (std::string name; std::ifstream(thread / "comm") >> name && name == "tutti-helper") found.push_back(thread);
    }
    return found;
}

}  // namespace tutti::test
