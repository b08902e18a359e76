#include "transport/ucx/wakeup.hpp"

#include "base/poll_interval.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <utility>

namespace tutti::detail::ucx {

Wakeup::Wakeup(std::span<const int> descriptors, bool lacks_events) : descriptor_(descriptors.front()) {
    if (descriptors.size() == 1 && !lacks_events) return;
    all_ = Descriptor(checked(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set"));
    descriptor_ = all_.get();
    const auto watch = [&](int descriptor) {
        epoll_event event{.events = EPOLLIN, .data = {}};
        checked(::epoll_ctl(all_.get(), EPOLL_CTL_ADD, descriptor, &event), "watch UCX's events");
    };
    std::ranges::for_each(descriptors, watch);
    if (!lacks_events) return;
    timer_ = Descriptor(checked(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "make a timer"));
    watch(timer_.get());
}

void Wakeup::arm(bool is_waiting) noexcept {
    if (!timer_) return;
    const Clock::time_point now = Clock::now();
    if (std::exchange(has_progressed_, false) || !is_waiting) quiet_since_ = now;
    itimerspec expiry{};
    if (is_waiting) expiry.it_value.tv_nsec = poll_interval_after(now - quiet_since_).count();
    ::timerfd_settime(timer_.get(), 0, &expiry, nullptr);  // which also ends its being readable
}

}  // namespace tutti::detail::ucx
