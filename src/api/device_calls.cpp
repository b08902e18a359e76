#include <tutti/detail/device_calls.hpp>

#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "actors/sets/set_actor.hpp"
#include "bootstrap/joining/gpu_use.hpp"
#include "collectives/operations/checks.hpp"
#include "device/device_operation.hpp"

namespace tutti::detail {

namespace {

/// Finishes once a stream is sure to wait for an operation, and no later than that operation.
struct StreamWait final : Operation::Follower {
    using Follower::Follower;

    void on_stream_waiting() noexcept {
        leader.set->buffers_in_use().on_handed_over(leader);
        leader.followers.remove(*this);
        scheduler->finish(*this);
    }
};

bool is_per_thread(gpu::Stream* stream) noexcept {
    for (std::uint8_t index = 0; index < gpu::platform_count; ++index) {
        if (gpu::platform_at(index).is_per_thread(stream)) return true;
    }
    return false;
}

/// `hold` has the engine lock, and `operation` is unfinished.
Completion* make_stream_wait(Operation& operation, gpu::Stream* stream, std::unique_lock<EngineLock>& hold) {
    auto* const on_device = operation.failure ? nullptr : dynamic_cast<gpu::DeviceOperation*>(operation.steps.get());
    const gpu::DeviceOperation::Launched* const kernel = on_device != nullptr ? on_device->whole_kernel() : nullptr;
    if (kernel == nullptr) {
        auto wait = std::make_unique<StreamWait>(operation);
        if (on_device != nullptr && !is_per_thread(stream))  // another thread will make it wait
            on_device->hand_over_later(stream, [&waiting = *wait] { waiting.on_stream_waiting(); });
        operation.followers.push(*wait);
        return wait.release();
    }
    const std::shared_ptr<gpu::KernelQueue> queue =
        kernel->queue != nullptr ? kernel->queue->shared_from_this() : nullptr;
    const std::uint64_t number = kernel->number;
    const int rank = on_device->set().membership.members[on_device->set().membership.rank];
    operation.set->buffers_in_use().on_handed_over(operation);
    hold.unlock();
    try {
        if (queue) queue->precede(number, stream);
    } catch (const Error& error) {
        return Completion::refused({error.code(), fmt::format("hand_over: rank {} {}", rank, error.what())},
                                   operation.scheduler);
    }
    return Completion::ready(nullptr, operation.scheduler);
}

/// Stands for the device in a call that has no buffers. Members must agree on `number`, as they would on a count.
View token_for(std::uint8_t platform, void* stream, std::size_t number) noexcept {
    return {.count = number, .element_size = 0, .on_device = true, .platform = platform, .stream = stream};
}

/// Returns what `action()` does, and says in its error whose it is.
template <class Action>
auto on_behalf_of(const SetHandle& set, std::string_view function, Action action) {
    if (set.process().scheduler().is_forked)
        throw Error(Errc::closed, "a forked child is not a rank of its parent's job");
    const int rank = set.process().rank();
    const auto told = [&](Errc code, const std::exception& error) {
        return Error(code, fmt::format("{}: rank {} {}", function, rank, error.what()), {rank});
    };
    try {
        return action();
    } catch (const BadArgument& error) {
        throw told(Errc::invalid_argument, error);
    } catch (const Error& error) {
        throw told(error.code(), error);
    }
}

}  // namespace

bool announce_gpu_use(std::uint8_t platform) noexcept {
    announced_platforms |= 1U << platform;
    return true;
}

int select_device(const ProcessSet& set, std::uint8_t platform) {
    const SetHandle& handle = Access::handle_of(set);
    Process& process = handle.process();
    const Joined& joined = process.joined();
    try {
        return on_behalf_of(handle, "select_device", [&] {
            if (!joined.gpu_unavailable_reason.empty())
                throw Error(Errc::system, "has no GPU: " + joined.gpu_unavailable_reason);
            const int index = gpu::platform_at(platform).select(joined.ranks[joined.rank].gpu_rank);
            process.device().adopt(gpu::platform_at(platform).device_of(token_for(platform, nullptr, 0), nullptr));
            return index;
        });
    } catch (const Error& error) {
        if (SetActor* const actor = handle.actor())
            process.with_open_state(
                [&](RankState&) { actor->fail_as_seen({error.code(), error.what(), error.ranks()}); });
        throw;
    }
}

Future<> hand_over(const Future<>& operation, void* stream) {
    Completion* const completion = Access::completion_of(operation);
    Scheduler* const owner = completion != nullptr ? completion->scheduler : nullptr;
    const auto refused = [&](Errc code, const char* message) {
        return future_of(Completion::refused({code, message}, owner));
    };
    if (completion == nullptr)
        return refused(Errc::invalid_argument, "hand_over was given an empty future: it was awaited or moved from");
    const void* const captured =
        completion->operation() != nullptr ? completion->operation()->captured_stream : nullptr;
    if (captured != nullptr && captured != stream) {
        return refused(Errc::invalid_argument,
                       "hand_over was given a call that was captured into a graph on another stream; make this stream "
                       "wait for an event on that one");
    }
    if (completion->is_finished()) return future_of(Completion::ready(completion->failure, owner));
    if (completion->scheduler->is_forked)
        return refused(Errc::closed, "a forked child cannot wait for its parent's operation");
    std::unique_lock hold(completion->scheduler->engine_lock());
    if (completion->is_finished()) return future_of(Completion::ready(completion->failure, owner));
    if (completion->operation() == nullptr)
        return refused(Errc::invalid_argument, "hand_over needs the future of a call on a set");
    return future_of(make_stream_wait(*completion->operation(), static_cast<gpu::Stream*>(stream), hold));
}

Future<> connect(const ProcessSet& set, std::uint8_t platform, void* stream, const ConnectOptions& options,
                 Where where) {
    Call call(Kind::connect, options, where, token_for(platform, stream, options.messages ? 1 : 0));
    call.input.on_device = Access::handle_of(set).process().joined().gpu_unavailable_reason.empty();
    return Access::start(set, call);
}

std::shared_ptr<const gpu::CapturedGraph> instantiate(const ProcessSet& set, void* graph) {
    const SetHandle& handle = Access::handle_of(set);
    return on_behalf_of(handle, "Graph", [&] {
        gpu::RankDevice& own = handle.process().device();
        const std::uint64_t digest = own.digest_of(graph, handle.id());
        return std::make_shared<const gpu::CapturedGraph>(
            gpu::CapturedGraph{gpu::Jobs().destroying_in_pool(own.device().instantiate(graph)), digest});
    });
}

Future<> launch(const ProcessSet& set, const gpu::CapturedGraph& graph, std::uint8_t platform, void* stream,
                const Options& options, Where where) {
    const Call call(Kind::launch_graph, options, where, token_for(platform, stream, graph.digest));
    return future_of(Access::handle_of(set).submit_on_device(call, graph.graph));
}

std::shared_ptr<void> register_buffer(const ProcessSet& set, const View& buffer) {
    const SetHandle& handle = Access::handle_of(set);
    return on_behalf_of(handle, "Registration", [&] {
        check_buffer(buffer, "buffer");
        if (!buffer.on_device || buffer.count == 0) refuse("passed a buffer that is empty, or not on a device");
        handle.process().device().check(buffer);
        std::vector<std::shared_ptr<gpu::KernelQueue>> queues;
        bool is_connected = false;
        handle.process().with_open_state([&](RankState& /*state*/) {
            if (handle.actor() == nullptr) return;
            auto& devices = static_cast<gpu::SetDevices&>(handle.actor()->devices());
            queues = devices.formed_queues();
            is_connected = devices.is_connected();
        });
        if (!is_connected) refuse("passed a set that is not connected; await connect(set) first");
        auto registrations = std::make_shared<std::vector<gpu::Owned<void>>>();
        for (const auto& queue : queues)
            registrations->push_back(queue->register_memory(gpu::address_of(buffer), bytes_in(buffer)));
        return registrations;
    });
}

}  // namespace tutti::detail
