#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// The program's own way to pass a short text among the ranks of one job, such as a key-value server that they share
/// already. Rank 0 sets one entry, which has the job's address and secret, and the others get it. The job is therefore
/// as private as the store.
///
/// tutti calls it only inside `Runtime`'s constructor, on that thread. An exception fails the constructor.
class TUTTI_API Store {
public:
    virtual ~Store() = default;

    /// Replaces any earlier value of `key`.
    virtual void set(std::string_view key, std::string_view value) = 0;

    /// The value of `key`. If it has none, this waits for at most `wait`, and then returns nothing. It may give up
    /// sooner, since tutti asks again.
    virtual std::optional<std::string> get(std::string_view key, std::chrono::milliseconds wait) = 0;
};

}  // namespace tutti
