#pragma once

#include <fstream>
#include <string>
#include <string_view>
#include <utility>

namespace tutti::test {

/// The kibibytes of heaps that are in memory and mapped with these permissions: "rw-s" for its own, "r--s" for others'.
inline std::size_t resident_heap(std::string_view permissions) {
    std::ifstream maps("/proc/self/smaps");
    std::size_t total = 0;
    bool counts = false;
    for (std::string line; std::getline(maps, line);) {
        if (line.find("memfd:tutti-heap") != std::string::npos) counts = line.find(permissions) != std::string::npos;
        if (line.starts_with("Rss:") && std::exchange(counts, false)) total += std::stoul(line.substr(4));
    }
    return total;
}

}  // namespace tutti::test
