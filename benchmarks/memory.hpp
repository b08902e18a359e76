#pragma once

#include <fstream>
#include <string>

namespace benchmark {

/// A `field` of this process's status, such as "RssAnon:", or of another such `file`.
inline double mebibytes_of(const std::string& field, const char* file = "/proc/self/status") {
    std::ifstream status(file);
    for (std::string word; status >> word && word != field;) {
    }
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes / 1024;
}

}  // namespace benchmark
