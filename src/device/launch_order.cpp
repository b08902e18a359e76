#include "device/launch_order.hpp"

#include <tutti/error.hpp>

namespace tutti::detail::gpu {

namespace {

// CUDA's queues are finite, and a call that finds one full blocks, here with the whole rank.
constexpr std::size_t most_unfinished = 128;

}  // namespace

bool LaunchOrder::has_collectives() const noexcept {
    return collectives_ > 0 ||
           queue_.find([](const LaunchRequest& launch_request) { return launch_request.set_ != nullptr; }) != nullptr;
}

void LaunchOrder::advance() noexcept {
    if (holder_ != nullptr || served_ == most_unfinished) return;
    LaunchRequest* const first =
        queue_.find([](const LaunchRequest& launch_request) { return launch_request.is_claimed_; });
    if (first == nullptr) return;
    const auto is_of_its_set = [&](const LaunchRequest& launch_request) { return launch_request.set_ == first->set_; };
    if (queue_.find(is_of_its_set) != first) return;
    holder_ = first;
    last_served_ = first->number_;
    first->is_served_ = true;
    ++served_;
    first->notifier_.notify();
}

LaunchRequest::LaunchRequest(LaunchOrder& launch_order, Engine& engine, const void* set) noexcept
    : launch_order_(launch_order), notifier_(engine), set_(set), number_(++launch_order.issued_) {
    launch_order.queue_.push(*this);
}

LaunchRequest::~LaunchRequest() {
    release();
    if (is_claimed_ && set_ != nullptr) --launch_order_.collectives_;
    if (is_served_ && launch_order_.served_-- == most_unfinished) launch_order_.advance();
}

void LaunchRequest::claim() noexcept {
    if (std::exchange(is_claimed_, true)) return;
    if (set_ != nullptr) ++launch_order_.collectives_;
    launch_order_.advance();
}

Coroutine LaunchRequest::acquire() {
    if (!is_claimed_ && launch_order_.last_served_ > number_) {
        throw Error(Errc::mismatch,
                    "passed host buffers beside other members' device buffers, so it must launch too, but it has "
                    "begun a later device operation on another set meanwhile; await such a call before the next");
    }
    claim();
    while (!is_granted()) co_await notifier_;
}

void LaunchRequest::release() noexcept {
    if (!std::exchange(is_queued_, false)) return;
    launch_order_.queue_.remove(*this);
    if (is_granted()) launch_order_.holder_ = nullptr;
    launch_order_.advance();
}

}  // namespace tutti::detail::gpu
