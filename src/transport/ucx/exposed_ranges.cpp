#include "transport/ucx/exposed_ranges.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <random>

namespace tutti::detail::ucx {
namespace {

constexpr std::size_t cookie_bytes = 64 << 10;  // a whole page on any machine

template <class Action>
double shortest_time_of(Action action) {
    using Clock = std::chrono::steady_clock;
    Clock::duration shortest = Clock::duration::max();
    for (int trial = 0; trial < 3; ++trial) {
        const Clock::time_point start = Clock::now();
        action();
        shortest = std::min(shortest, Clock::now() - start);
    }
    return static_cast<double>(std::max<Clock::rep>(shortest.count(), 1));
}

/// A remote read saves each end a copy, and costs it a registration. So it pays from the size that this core copies in
/// the time of the smallest registration. The bounds keep a disturbed measurement from doing much harm.
std::size_t measure_least_bytes(ucp_context_h context) {
    constexpr std::size_t lowest = 64 << 10;
    constexpr std::size_t highest = 512 << 10;
    std::vector<std::byte> memory(2 * highest);
    const double copying = shortest_time_of([&] { std::memcpy(memory.data(), memory.data() + highest, highest); });
    const double registering = shortest_time_of([&] { const Registration one(context, std::span(memory).first(1)); });
    return std::max(static_cast<std::size_t>(std::min(registering / copying, 1.0) * highest), lowest);
}

}  // namespace

ExposedRanges::ExposedRanges(ucp_context_h context, std::string worker_address)
    : context_(context),
      worker_address_(std::move(worker_address)),
      least_bytes_(measure_least_bytes(context)),
      cookies_(context, cookie_bytes),
      cookie_key_(cookies_.registration().remote_key()),
      first_cookie_(std::uint64_t{std::random_device()()} << 31),
      ranges_(cookie_bytes / sizeof(std::uint64_t)) {
    std::memset(cookies_.data(), 0, cookie_bytes);
}

std::uint64_t& ExposedRanges::cookie_of(std::uint64_t request_id) const noexcept {
    return reinterpret_cast<std::uint64_t*>(cookies_.data())[request_id % ranges_.size()];
}

std::span<const std::byte> ExposedRanges::expose(std::uint64_t request_id, std::span<const std::byte> bytes) {
    Registration& slot = ranges_[request_id % ranges_.size()];
    if (bytes.size() < least_bytes_ || slot) return {};
    Registration registration(context_, bytes);
    const std::string key = registration ? registration.remote_key() : std::string();
    if (key.empty() || cookie_key_.empty()) return {};

    std::uint64_t& cookie = cookie_of(request_id);
    const RemoteRange range{.request_id = request_id,
                            .address = reinterpret_cast<std::uintptr_t>(bytes.data()),
                            .size = bytes.size(),
                            .cookie_address = reinterpret_cast<std::uintptr_t>(&cookie),
                            .cookie = first_cookie_ + request_id + 1,
                            .key_size = static_cast<std::uint32_t>(key.size()),
                            .cookie_key_size = static_cast<std::uint32_t>(cookie_key_.size())};
    description_.assign(reinterpret_cast<const char*>(&range), sizeof range);
    description_.append(key).append(cookie_key_).append(worker_address_);
    std::atomic_ref(cookie).store(range.cookie);
    slot = std::move(registration);
    ++count_;
    return std::as_bytes(std::span(description_));
}

void ExposedRanges::withdraw(std::uint64_t request_id) noexcept {
    std::atomic_ref(cookie_of(request_id)).store(0);
    ranges_[request_id % ranges_.size()] = {};
    --count_;
}

}  // namespace tutti::detail::ucx
