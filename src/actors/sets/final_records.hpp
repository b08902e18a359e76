#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "control/codec.hpp"
#include "control/messages.hpp"

namespace tutti::detail {

/// The last digest covers all earlier calls. More of them serve only to say what went wrong.
inline constexpr std::uint64_t calls_reported = 256;

/// The records of a rank that leaves. They fit into one message, however many sets the rank has, because later records
/// say less: first they lose their calls' fields, then all but the number of calls, and at last they are left out.
class FinalRecords {
public:
    /// How many calls the next record should have.
    std::uint64_t calls_wanted() const noexcept {
        if (!takes_fields()) return 1;
        return records_.size() < sets_reported_fully ? calls_reported : calls_reported_of_many;
    }

    void add(SetRecord record) {
        if (bytes_ >= bytes_with_calls) {
            if (!record.calls.empty()) ++unchecked_;
            record = {.set = record.set, .begun = record.begun};
        } else if (!takes_fields()) {
            for (CallRecord& call : record.calls) call.fields = decltype(call.fields)();
        }
        if (bytes_ >= most_bytes) return;
        bytes_ += encode(Answer{.record = record}).size();
        records_.push_back(std::move(record));
    }

    /// How many sets have calls, of which none is reported.
    std::size_t unchecked() const noexcept { return unchecked_; }

    std::vector<SetRecord> take() && noexcept { return std::move(records_); }

private:
    static constexpr std::size_t sets_reported_fully = 8;
    static constexpr std::uint64_t calls_reported_of_many = 4;
    static constexpr std::size_t sets_with_fields = 1024;

    // Each is passed by at most one record. A message may have 64 MiB.
    static constexpr std::size_t bytes_with_fields = 16 << 20;
    static constexpr std::size_t bytes_with_calls = 40 << 20;
    static constexpr std::size_t most_bytes = 56 << 20;

    bool takes_fields() const noexcept { return records_.size() < sets_with_fields && bytes_ < bytes_with_fields; }

    std::vector<SetRecord> records_;
    std::size_t bytes_ = 0;
    std::size_t unchecked_ = 0;
};

}  // namespace tutti::detail
