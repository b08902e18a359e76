#pragma once

#include <tutti/log.hpp>

#include <algorithm>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::test {

/// Collects this rank's warnings for as long as it lives.
struct Logged {
    Logged() {
        set_log_sink([this](const LogRecord& record) {
            const std::scoped_lock hold(mutex);
            if (record.level == LogLevel::warning) lines.emplace_back(record.message);
        });
    }
    Logged(const Logged&) = delete;
    ~Logged() { set_log_sink({}); }

    std::ptrdiff_t count(std::string_view part) const {
        const std::scoped_lock hold(mutex);
        return std::ranges::count_if(lines, [&](const std::string& line) { return line.find(part) != line.npos; });
    }

    mutable std::mutex mutex;
    mutable std::vector<std::string> lines;
};

}  // namespace tutti::test
