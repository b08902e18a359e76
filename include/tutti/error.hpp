#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

enum class Errc {
    invalid_argument = 1,  ///< A member passed an argument, or has a setting, that cannot be used.
    mismatch,              ///< Members disagree on an operation, or ranks on a setting.
    timeout,               ///< A deadline passed.
    peer_lost,             ///< A rank that was needed has died, frozen or left, or this rank is out of the job.
    aborted,               ///< A member gave up an unfinished operation.
    closed,                ///< This process is not in the job: it has left, or is a forked child.
    system,                ///< The operating system or a library refused something.
    cancelled,             ///< The program has withdrawn a receive.
};

/// "mismatch", "peer_lost" and so on.
constexpr std::string_view name_of(Errc code) noexcept {
    constexpr std::array names{"invalid_argument", "mismatch", "timeout", "peer_lost",
                               "aborted",          "closed",   "system",  "cancelled"};
    const std::size_t index = static_cast<std::size_t>(code) - 1;
    return index < names.size() ? names[index] : "unknown";
}

/// What tutti throws.
class TUTTI_API Error : public std::runtime_error {
public:
    Error(Errc code, const std::string& message, std::vector<int> ranks = {});
    Error(const Error&) noexcept = default;  // no move: an error that was moved from must still answer
    Error& operator=(const Error&) noexcept = default;

    Errc code() const noexcept { return code_; }

    /// The world ranks to blame, ascending. Empty where no rank is at fault.
    const std::vector<int>& ranks() const noexcept { return *ranks_; }

private:
    Errc code_;
    std::shared_ptr<const std::vector<int>> ranks_;
};

}  // namespace tutti
