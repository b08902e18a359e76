#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "trace/identity.hpp"

namespace tutti::detail {

/// Knows the last batch of each process that a trace file has. The file says so itself: each batch ends with a *mark*,
/// an event with its number. An existing file is read backwards, and only as far as a question needs.
class BatchIndex {
public:
    /// Of a file without batches.
    BatchIndex() = default;

    /// Of the first `size` bytes of `file`, which must stay open. Its calls throw `Errc::system` if they cannot read.
    BatchIndex(int file, std::int64_t size);

    static std::string mark_of(const TraceBatch& batch);

    /// Where the last whole batch of the existing file ends, if it has one.
    std::optional<std::int64_t> end() const noexcept { return end_; }

    /// 0 if the file has none.
    std::uint64_t last_of(std::int64_t process);

    void add(const TraceBatch& batch) { last_[batch.process] = batch.number; }

private:
    void read_further_back();

    int file_ = -1;
    std::int64_t unread_ = 0;  // the marks that begin before this are not known yet
    std::optional<std::int64_t> end_;
    std::map<std::int64_t, std::uint64_t> last_;
};

/// At most `count` bytes of a trace. Throws `Errc::system`.
std::string read_trace_at(int file, std::int64_t offset, std::int64_t count);

}  // namespace tutti::detail
