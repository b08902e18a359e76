// Reads traces without the product's reader.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace tutti::test {

struct Shown {
    int pid = 0;
    std::string track;
    std::string name;
    double begin = 0;
    double end = -1;  ///< If it has none.
    nlohmann::json details;
};

/// Checks that `text` is JSON, that each track has a name, and that its slices follow one another.
inline std::vector<Shown> slices_in(const std::string& text) {
    std::vector<Shown> slices;
    std::map<std::pair<int, int>, std::string> names;
    std::map<std::pair<int, int>, std::size_t> latest;
    for (const nlohmann::json& event : nlohmann::json::parse(text)) {
        const std::pair track{event.value("pid", 0), event.value("tid", 0)};
        if (event.value("name", "") == "thread_name") names[track] = event["args"]["name"];
        if (event["ph"] == "B") {
            if (latest.contains(track)) {
                REQUIRE(slices[latest[track]].end >= 0);
                REQUIRE(slices[latest[track]].end <= event["ts"].get<double>());
            }
            latest[track] = slices.size();
            slices.push_back({track.first, names.at(track), event["name"], event["ts"], -1,
                              event.value("args", nlohmann::json::object())});
        } else if (event["ph"] == "E") {
            Shown& slice = slices[latest.at(track)];
            REQUIRE(slice.end < 0);
            slice.end = event["ts"];
            REQUIRE(slice.end >= slice.begin);
            slice.details.update(event.value("args", nlohmann::json::object()));
        }
    }
    return slices;
}

/// The slices with that name, ordered by process and then as they came.
inline std::vector<Shown> named(const std::vector<Shown>& slices, const std::string& name) {
    std::multimap<int, const Shown*> by_process;
    for (const Shown& slice : slices) {
        if (slice.name == name) by_process.emplace(slice.pid, &slice);
    }
    std::vector<Shown> chosen;
    for (const auto& [process, slice] : by_process) chosen.push_back(*slice);
    return chosen;
}

struct ScratchTrace {
    ~ScratchTrace() { ::unlink(path.c_str()); }

    std::string text() const { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }
    std::vector<Shown> slices() const { return slices_in(text()); }

    std::string path = std::filesystem::temp_directory_path() / ("tutti trace " + std::to_string(::getpid()) + ".json");
};

}  // namespace tutti::test
