#pragma once

#include "transport/ucx/buffer_pool.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tutti::detail::ucx {

/// The start of an exposed range's description. The two keys and then the address of the owner's worker follow it.
struct RemoteRange {
    std::uint64_t request_id = 0;
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::uint64_t cookie_address = 0;
    std::uint64_t cookie = 0;
    std::uint32_t key_size = 0;
    std::uint32_t cookie_key_size = 0;
};

/// The sender's half of remote reads. A range is registered only while it is exposed, so no registration can be stale.
///
/// Withdrawing a range ends the device's access to it. But a device reuses its keys, so a late read could still
/// succeed, on a later message at the same address. Each range therefore has a cookie, a word with a value of its own
/// that is cleared when the range is withdrawn. The reader reads the cookie after the bytes.
class ExposedRanges {
public:
    ExposedRanges(ucp_context_h context, std::string worker_address);

    /// As in `RemoteReads`.
    std::span<const std::byte> expose(std::uint64_t request_id, std::span<const std::byte> bytes);
    void withdraw(std::uint64_t request_id) noexcept;

    bool empty() const noexcept { return count_ == 0; }

private:
    std::uint64_t& cookie_of(std::uint64_t request_id) const noexcept;

    ucp_context_h context_;
    std::string worker_address_;
    std::size_t least_bytes_;
    Buffer cookies_;
    std::string cookie_key_;
    std::uint64_t first_cookie_;
    std::vector<Registration> ranges_;  // in the order of the cookies
    std::size_t count_ = 0;
    std::string description_;
};

}  // namespace tutti::detail::ucx
