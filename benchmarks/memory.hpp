#pragma once

#include <fstream>
#include <string>

namespace benchmark {

/// A `field` of this process's status, such as "RssAnon:".
inline double mebibytes_of(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != field;) {
    }
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes / 1024;
}

}  // namespace benchmark
