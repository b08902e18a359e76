#include "device/kernel_queue.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/mix.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"
#include "device/arithmetic.hpp"

namespace tutti::detail::gpu {

namespace {

/// Of all by which the library may choose an algorithm or a peer, and so make new connections.
std::uint64_t digest_of(const Kernel& kernel) noexcept {
    std::uint64_t digest = 1;
    for (const Launch& launch : kernel.launches) {
        const auto bits = [](auto field) { return std::uint64_t{static_cast<std::uint32_t>(field)}; };
        const bool is_message = launch.verb == Launch::Verb::send || launch.verb == Launch::Verb::receive;
        digest = mix(digest, bits(launch.verb) | bits(launch.type) << 8 | bits(launch.op) << 16 |
                                 bits(is_message ? launch.peer : 0) << 32);
        if (!is_message && !launch.is_local()) digest = mix(digest, launch.count);
    }
    return digest;
}

void run_locally(Device& device, const Launch& launch, Stream* stream) {
    if (launch.verb == Launch::Verb::copy) return device.copy(launch.to, launch.from, launch.count, stream);
    convert(device, launch.to, launch.type, launch.from, launch.type, launch.count, launch.factor, Store::replace,
            stream);
}

}  // namespace

KernelQueue::KernelQueue(Device& device, std::unique_ptr<Communicator> communicator, Priority priority, Jobs jobs)
    : device_(device),
      jobs_(std::move(jobs)),
      stream_(device.make_stream(priority)),
      communicator_(std::move(communicator)) {
    for (Owned<Event>& event : events_) event = device.make_event();
}

// Launches.

std::span<std::byte> KernelQueue::allocate(std::size_t bytes) {
    return {allocations_.emplace_back(device_.allocate(bytes)).get(), bytes};
}

bool KernelQueue::is_warm(const Kernel& kernel) noexcept {
    return kernel.scratch_bytes <= scratch_.size() &&
           (kernel.launches.empty() || launched_before_.contains(digest_of(kernel))) && has_room();
}

void KernelQueue::note_warm(const Kernel& kernel) {
    constexpr std::size_t most_digests = 4096;
    if (launched_before_.size() == most_digests) launched_before_.clear();
    launched_before_.insert(digest_of(kernel));
}

bool KernelQueue::await_room_for(const Kernel& kernel) {
    note_warm(kernel);
    poll_until([&] { return is_stopped_ || has_room(); });
    return has_room();
}

bool KernelQueue::has_room() noexcept {
    return launched_ - ended_ < most_unfinished || launched_ - refresh() < most_unfinished;
}

void KernelQueue::enqueue(const Kernel& kernel, Stream* stream) {
    const std::span<const Launch> all = kernel.launches;
    const auto group_begin = std::ranges::find_if_not(all, &Launch::is_local);
    const auto group_end = std::ranges::find_if(group_begin, all.end(), &Launch::is_local);
    const std::scoped_lock hold(communicator_mutex_);
    if (is_stopped_ || has_error_) return;
    for (const Readiness& one : kernel.after) device_.wait(stream, one.event());
    for (const Launch& launch : std::span(all.begin(), group_begin)) run_locally(device_, launch, stream);
    if (group_begin != group_end) communicator_->launch({group_begin, group_end}, stream);
    for (const Launch& launch : std::span(group_end, all.end())) run_locally(device_, launch, stream);
    if (kernel.graph != nullptr) device_.launch(kernel.graph, stream);
}

std::uint64_t KernelQueue::launch(const Kernel& kernel) noexcept {
    try {
        enqueue(kernel, stream_.get());
    } catch (...) {
        note_error(std::current_exception());
    }
    const std::scoped_lock hold(events_mutex_);
    try {
        device_.record(event_of(launched_ + 1), stream_.get());
    } catch (...) {
        note_error(std::current_exception());
    }
    return ++launched_;
}

void KernelQueue::capture(const Kernel& kernel, Stream* stream) {
    note_warm(kernel);
    enqueue(kernel, stream);
}

void KernelQueue::precede(std::uint64_t number, Stream* stream) {
    const std::scoped_lock hold(events_mutex_);
    if (number > ended_) device_.wait(stream, event_of(number));
}

Owned<void> KernelQueue::register_memory(std::byte* memory, std::size_t bytes) {
    const std::scoped_lock hold(communicator_mutex_);
    if (is_stopped_) return nullptr;
    return {communicator_->register_memory(memory, bytes), [weak = weak_from_this()](void* registration) {
                const std::shared_ptr<KernelQueue> queue = weak.lock();
                if (!queue || queue->is_stopped_) return;
                const std::scoped_lock hold_again(queue->communicator_mutex_);
                if (!queue->is_stopped_) queue->communicator_->forget_memory(registration);
            }};
}

// Ends.

/// Kernels end in order, so it bisects. It asks for the last one first, which has most often ended.
std::uint64_t KernelQueue::refresh() noexcept {
    const std::scoped_lock hold(events_mutex_);
    std::uint64_t low = ended_;
    try {
        for (std::uint64_t high = launched_, asked = high; low < high; asked = (low + high + 1) / 2) {
            if (device_.has_happened(event_of(asked))) {
                low = asked;
            } else {
                high = asked - 1;
            }
        }
    } catch (...) {
        note_error(std::current_exception());
        low = launched_;  // a device that has failed runs nothing
    }
    return ended_ = low;
}

void KernelQueue::watch(std::uint64_t number) {
    const std::scoped_lock hold(state_mutex_);
    wanted_ = std::max(wanted_, number);
    if (is_watched_ || ended_ >= number) return;
    jobs_.start([self = shared_from_this()] { self->watch_until_wanted(); });
    is_watched_ = true;
}

void KernelQueue::watch_until_wanted() noexcept {
    poll_until([&] {
        const std::uint64_t ended = refresh();
        const std::scoped_lock hold(state_mutex_);
        is_watched_ = ended < wanted_;
        return !is_watched_;
    });
}

// Failures.

void KernelQueue::note_error(std::exception_ptr error) noexcept {
    const std::scoped_lock hold(state_mutex_);
    if (!has_error_.exchange(true)) error_ = std::move(error);
}

std::exception_ptr KernelQueue::error() noexcept {
    if (is_stopped_) return nullptr;
    try {
        if (!has_error_) communicator_->check();
    } catch (...) {
        note_error(std::current_exception());
    }
    if (!has_error_) return nullptr;
    const std::scoped_lock hold(state_mutex_);
    return error_;
}

// Each communicator has a thread of its own: ending one can wait for another's kernel, or for a frozen neighbour.
void KernelQueue::stop() noexcept {
    if (is_stopped_.exchange(true)) return;
    try {
        jobs_.start([self = shared_from_this()] { self->end_communicator(); });
    } catch (const std::exception& error) {
        if_memory_allows([&] { log_warning(fmt::format("a communicator cannot be ended: {}", error.what())); });
    }
}

void KernelQueue::end_communicator() noexcept {
    constexpr std::chrono::milliseconds longest_launch{100};  // of those that wait for no peer
    std::unique_lock hold(communicator_mutex_, longest_launch);
    if (!hold.owns_lock()) {
        communicator_->interrupt();
        hold.lock();
    }
    std::unique_ptr<Communicator> ending = std::move(communicator_);
    hold.unlock();
    ending.reset();
}

}  // namespace tutti::detail::gpu
