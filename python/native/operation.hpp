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
    Operation() = default;
    Operation(const Operation&) = delete;
    Operation& operator=(const Operation&) = delete;

    /// Waits for an unfinished operation, unless the program has given up a wait for it. It is then aborted.
    ~Operation();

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
    std::unique_ptr<Inbox> inbox;
    std::optional<ProcessSet> set;  ///< The value of a call that makes one.
    std::variant<Future<>, Future<ProcessSet>> future;
    bool has_deadline = true;

private:
    Future<>& operation();
    const Future<>& operation() const;
    void take_outcome();

    std::shared_mutex waiters_;  // shared by the threads that wait without the GIL, so that the future stays valid
    std::optional<Error> error_;
    bool is_given_up_ = false;
};

}  // namespace tutti::python
