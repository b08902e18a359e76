#pragma once

#include <tutti/process_set.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <variant>
#include <vector>

#include "module.hpp"

namespace tutti::python {

/// Where an operation puts what has no place in the caller's arrays.
struct Inbox final : detail::Sink, detail::Receipt {
    void* make_room(std::span<const std::size_t> rows, std::size_t size) override;

    std::vector<std::byte> bytes;
    std::vector<std::size_t> counts;
    ElementType type = ElementType::opaque;
    std::vector<std::int64_t> row_extents;
};

/// A future that any number of Python's threads may wait for, any number of times. The caller holds the GIL.
class Operation {
public:
    Operation() noexcept;
    Operation(const Operation&) = delete;
    Operation& operator=(const Operation&) = delete;

    /// Waits for an unfinished operation. It is aborted first if an exception is on its way or the program has given up
    /// a wait for it. A receive is withdrawn if it has no deadline, or if the last `wait` has found it unfinished.
    ~Operation();

    /// For the end of a rank, in `sets` or else in the whole process. Withdraws all unmatched receives, and aborts
    /// whatever else has not ended within `seconds`. Returns how many it has aborted.
    static int end_all(double seconds, const std::optional<nb::list>& sets);

    bool ready() const;

    /// Returns whether it has ended within `seconds`. Signal handlers run meanwhile, and may throw.
    bool wait(double seconds);

    /// The same, but throws the error that it has ended with.
    bool finish(double seconds);

    bool cancel();
    void abort();

    /// Calls `callback()` once it has ended: at once if it has, and otherwise on a thread of tutti's.
    void when_finished(nb::callable callback);

    std::vector<nb::object> owners;  ///< Of its arrays, until it has ended.
    nb::object process_set;          ///< On which it runs, until it has ended.
    std::unique_ptr<Inbox> inbox;
    std::optional<ProcessSet> set;  ///< The value of a call that makes one.
    std::variant<Future<>, Future<ProcessSet>> future;
    bool is_receive = false;
    bool has_deadline = true;

private:
    Future<>& operation();
    const Future<>& operation() const;
    void take_outcome();
    void end_dropped();
    void warn_if_message_is_lost();

    std::shared_mutex waiters_;  // shared by the threads that wait without the GIL, so that the future stays valid
    std::optional<Error> error_;
    bool is_given_up_ = false;
    bool is_seen_unfinished_ = false;

    static inline Operation* newest = nullptr;  // of a list of all
    Operation* older_;
    Operation* newer_ = nullptr;
};

}  // namespace tutti::python
