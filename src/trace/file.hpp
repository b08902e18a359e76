#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "trace/batch_index.hpp"
#include "trace/identity.hpp"

namespace tutti::detail {

/// A trace on disk. It is a whole JSON document after every call, whenever the job may end. Any call may block for as
/// long as the disk likes.
class TraceFile {
public:
    /// About what Perfetto opens in a browser.
    static constexpr std::int64_t usual_limit = std::int64_t{2} << 30;

    /// Replaces an earlier trace or an empty file, and nothing else. An earlier trace stays as it is until the first
    /// events come, so a job that fails to start does not cost it. If another job is writing to "run.json", this
    /// takes "run.2.json", and so on. Throws `Error`.
    explicit TraceFile(const std::string& path, std::string token = {}, std::int64_t limit = usual_limit);

    /// Goes on with `trace` after its last whole batch, if this host has its file and the last writer lets go of it.
    /// Otherwise it warns, and makes a new file, at `own_path` or numbered as above. Throws `Error`.
    TraceFile(const TraceIdentity& trace, const std::string& own_path);

    TraceFile(const TraceFile&) = delete;
    TraceFile& operator=(const TraceFile&) = delete;
    ~TraceFile() { close(); }

    /// Passes over a batch that it has already. Once one does not fit the limit or the disk, it warns and takes no
    /// more. Returns false if it lacks the batch that came before this one. Throws `Error`.
    bool append(const TraceBatch& batch);

    const std::string& path() const noexcept { return path_; }

private:
    bool open(std::string path, int flags);
    void close() noexcept;
    bool try_lock() const;
    bool open_unless_in_use(std::string path);
    bool open_to_continue(std::string path);
    void add(std::string_view events);
    std::string opening() const;
    bool write(std::string_view text);

    std::string token_;
    std::int64_t limit_ = usual_limit;
    std::string path_;
    Descriptor file_;
    std::int64_t size_ = 0;  // without the closing bracket; 0 while the file has an earlier trace
    BatchIndex batches_;
};

}  // namespace tutti::detail
