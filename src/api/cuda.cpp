#include <tutti/cuda.hpp>

#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "actors/sets/set_actor.hpp"
#include "bootstrap/joining/gpu_use.hpp"
#include "device/device_operation.hpp"

namespace tutti::detail {

namespace {

/// Finishes once a stream is sure to wait for an operation, and no later than that operation.
struct StreamWait final : Operation::Follower {
    StreamWait(Operation& operation, gpu::Stream* waiting) noexcept : Follower(operation), stream(waiting) {}

    void on_launched(gpu::DeviceOperation& launched) noexcept {
        try {
            launched.precede(stream);
            leader.set->buffers_in_use().on_handed_over(leader);
        } catch (const Error& error) {
            const Membership& view = *leader.set->membership();
            failure = Failure::of(
                {error.code(), fmt::format("hand_over: rank {} {}", view.members[view.rank], error.what())});
        }
        leader.followers.remove(*this);
        scheduler->finish(*this);
    }

    gpu::Stream* stream;
};

/// The engine lock is held, and `operation` is unfinished.
Completion* make_stream_wait(Operation& operation, gpu::Stream* stream) {
    auto* const wait = new StreamWait(operation, stream);
    operation.followers.push(*wait);
    auto* const on_device = dynamic_cast<gpu::DeviceOperation*>(operation.steps.get());
    if (on_device == nullptr) return wait;
    if (on_device->is_launched() && !operation.failure) wait->on_launched(*on_device);
    on_device->on_launched = [&operation, on_device] {
        operation.followers.for_each([&](Operation::Follower& follower) {
            auto& waiting = static_cast<StreamWait&>(follower);  // this may be another thread than its caller's
            if (!on_device->device().is_per_thread(waiting.stream)) waiting.on_launched(*on_device);
        });
    };
    return wait;
}

}  // namespace

bool announce_gpu_use() noexcept { return program_may_use_gpus = true; }

Future<> hand_over(const Future<>& operation, void* stream) {
    Completion* const completion = Access::completion_of(operation);
    Scheduler* const owner = completion != nullptr ? completion->scheduler : nullptr;
    const auto refused = [&](Errc code, const char* message) {
        return future_of(Completion::refused({code, message}, owner));
    };
    if (completion == nullptr)
        return refused(Errc::invalid_argument, "hand_over was given an empty future: it was awaited or moved from");
    if (completion->is_finished()) return future_of(Completion::ready(completion->failure, owner));
    if (completion->scheduler->is_forked)
        return refused(Errc::closed, "a forked child cannot wait for its parent's operation");
    const std::scoped_lock hold(completion->scheduler->engine_lock());
    if (completion->is_finished()) return future_of(Completion::ready(completion->failure, owner));
    if (completion->operation() == nullptr)
        return refused(Errc::invalid_argument, "hand_over needs the future of a call on a set");
    return future_of(make_stream_wait(*completion->operation(), static_cast<gpu::Stream*>(stream)));
}

}  // namespace tutti::detail

int tutti::cuda::select_device(const ProcessSet& set) {
    using namespace tutti::detail;
    const SetHandle& handle = Access::handle_of(set);
    Process& process = handle.process();
    const Joined& joined = process.joined();
    if (process.scheduler().is_forked) throw Error(Errc::closed, "a forked child is not a rank of its parent's job");
    try {
        if (!joined.gpu_unavailable_reason.empty())
            throw Error(Errc::system, "has no GPU: " + joined.gpu_unavailable_reason);
        gpu::Device& device = gpu::device_for_rank(joined.ranks[joined.rank].gpu_rank);  // slow, so without the lock
        device.make_current();
        process.with_open_state(
            [&](RankState& state) { static_cast<gpu::DeviceContext&>(*state.context().devices).adopt(device); });
        return device.index();
    } catch (const Error& error) {
        const Fault fault{
            error.code(), fmt::format("select_device: rank {} {}", joined.rank, error.what()), {joined.rank}};
        if (SetActor* const actor = handle.actor())
            process.with_open_state([&](RankState& /*state*/) { actor->fail_as_seen(fault); });
        throw Error(fault.code, fault.message, fault.ranks);
    }
}
