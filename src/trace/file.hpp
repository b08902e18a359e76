#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// A trace on disk. It is a whole JSON document after every call, whenever the job may end.
class TraceFile {
public:
    /// About what Perfetto opens in a browser.
    static constexpr std::int64_t usual_limit = std::int64_t{2} << 30;

    /// Replaces an earlier trace or an empty file, and nothing else. An earlier trace stays as it is until the first
    /// events come, so a job that fails to start does not cost it. If another job is writing to "run.json", this
    /// takes "run.2.json", and so on. Throws `Error`.
    explicit TraceFile(std::string path, std::int64_t limit = usual_limit);

    /// `events` are from `Recorder::take`. Once they do not fit the limit or the disk, it warns and takes no more.
    void append(std::string_view events);

    /// The one that was asked for.
    const std::string& path() const noexcept { return path_; }

private:
    bool open_unless_in_use(std::string path);
    bool write_opening();
    bool write(std::string_view text);

    std::string path_;
    std::string opened_path_;
    std::int64_t limit_;
    Descriptor file_;
    std::int64_t size_ = 0;  // without the closing bracket; 0 while the file has an earlier trace
};

}  // namespace tutti::detail
