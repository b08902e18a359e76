#include "device/device_operation.hpp"

#include <algorithm>

#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr int subtag_shift = 27;  // in an envelope's step, above any schedule's ordinals

}  // namespace

class DeviceOperation::OffLaneCollective final : Executor::Listener {
public:
    OffLaneCollective(DeviceOperation& operation, const Membership& among, unsigned subtag)
        : operation_(operation),
          envelope_(*operation.envelope_),
          executor_(operation.context().engine, among, operation.lane_ + static_cast<int>(subtag), *this) {
        envelope_.step |= subtag << subtag_shift;
        operation.beside_.push_back(&executor_);
    }
    OffLaneCollective(const OffLaneCollective&) = delete;
    ~OffLaneCollective() { std::erase(operation_.beside_, &executor_); }

    void start(const CollectiveArguments& arguments) { executor_.start(arguments, envelope_); }
    bool is_done() const noexcept { return is_done_; }

private:
    void on_collective_done() override {
        is_done_ = true;
        operation_.notifier_.notify();
    }

    void on_collective_error(const TransferError& error) override { operation_.fail(std::make_exception_ptr(error)); }

    DeviceOperation& operation_;
    Envelope envelope_;
    Executor executor_;
    bool is_done_ = false;
};

// Its life.

DeviceOperation::DeviceOperation(SetDevices& set, DeviceCall* on_device, int lane)
    : set_(set), lane_(lane), has_device_buffers_(on_device != nullptr), notifier_(set.context.engine) {
    if (on_device != nullptr) readiness_ = std::move(on_device->readiness);
}

void DeviceOperation::refuse_capture(const DeviceCall* on_device, std::string_view what) {
    if (on_device != nullptr && on_device->capture)
        refuse("passed a buffer whose stream is being captured into a graph, but {}", what);
}

void DeviceOperation::begin(const Envelope& envelope) {
    envelope_ = &envelope;
    start_body();
}

void DeviceOperation::start_body() {
    set_urgent(has_device_buffers());
    coroutine_ = guarded(supervise());
    coroutine_.start();
}

Coroutine DeviceOperation::supervise() {
    co_await body();
    end_body();
}

void DeviceOperation::end_body() noexcept {
    set_urgent(false);
    is_done_ = true;
    notifier_.notify();
}

Coroutine DeviceOperation::guarded(Coroutine coroutine) {
    std::exception_ptr error;
    try {
        co_await coroutine;
        co_return;
    } catch (...) {
        error = std::current_exception();
    }
    const RunClock::time_point due = RunClock::now() + delay_before_reporting(error);
    co_await until([&] { return RunClock::now() >= due; });
    fail(error);
    co_await std::suspend_always();
}

void DeviceOperation::fail(std::exception_ptr error) noexcept {
    if (!error_) error_ = std::move(error);
    notifier_.notify();
}

Coroutine DeviceOperation::run(StepRunner& lane) {
    runner_ = &lane;
    notifier_.notify();
    while (!is_done_ && !error_) co_await notifier_;
    if (!is_done_) std::rethrow_exception(error_);
}

void DeviceOperation::stop() noexcept {
    is_stopped_ = true;
    coroutine_ = {};
    hand_overs_.clear();
    set_urgent(false);
    if (turn && !turn->has_come()) turn->release();
}

bool DeviceOperation::holds_buffers() noexcept {
    if (is_in_call_ || (activity_->tasks && !activity_->tasks->have_ended())) return true;
    if (turn && staging_ == nullptr) turn->release();
    const auto [queue, number] = activity_->last;
    if (queue == nullptr || queue->ended() >= number) return false;
    try {
        queue->watch(number);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next tick tries again
    }
    return true;
}

void DeviceOperation::set_urgent(bool is_urgent) noexcept {
    if (std::exchange(is_urgent_, is_urgent) != is_urgent) context().engine.add_urgency(is_urgent ? 1 : -1);
}

// Collectives.

Coroutine DeviceOperation::reach_lane() {
    while (runner_ == nullptr) co_await notifier_;
}

Coroutine DeviceOperation::run_on_lane(CollectiveArguments arguments) {
    while (runner_ == nullptr) co_await notifier_;
    co_await runner_->run(arguments);
}

Coroutine DeviceOperation::run_on_lane(MultiStepOperation& steps) {
    co_await reach_lane();
    co_await steps.run(*runner_);
}

Coroutine DeviceOperation::run_off_lane(const Membership& among, CollectiveArguments arguments, unsigned subtag) {
    OffLaneCollective beside(*this, among, subtag);
    beside.start(arguments);
    while (!beside.is_done()) co_await notifier_;
}

// In a set that is not mixed, only the first call finds none. The later ones wait for its turn to end.
Coroutine DeviceOperation::learn_placements() {
    if (std::vector<MemberPlacement>& all = placements(); all.empty()) {
        const MemberPlacement own = MemberPlacement::of(has_device_buffers_ ? &device() : nullptr);
        all.assign(set_.membership.members.size(), own);
        const CollectiveArguments exchange =
            block_arguments(Collective::allgather, {&own, all.data(), sizeof own}, {.each = 1}, set_.membership);
        co_await run_on_lane(exchange);
    }
    if (turn) co_await turn->acquire();
}

void DeviceOperation::list_peers(std::vector<int>& peers) const {
    for (const Executor* executor : beside_) std::ranges::copy(executor->awaited_peers(), std::back_inserter(peers));
}

// The device.

Coroutine DeviceOperation::in_background(std::function<void()> work) {
    if (!activity_->tasks) activity_->tasks.emplace();
    const BackgroundTask task(*activity_->tasks, std::move(work));
    co_await until([&] { return task.is_done(); });
}

Coroutine DeviceOperation::await_buffers() {
    if (readiness_.empty()) co_return;
    const auto watch = context().readiness_watcher->watch(std::exchange(readiness_, {}));
    co_await until([&] { return watch->is_ready(); });
}

Coroutine DeviceOperation::allocate_staging() {
    return in_background(
        [this, priority = set_.priority()] { staging_ = &context().rank_device.staging_memory(priority); });
}

Coroutine DeviceOperation::copy(std::vector<Launch> copies, Stream* stream) {
    std::optional<Turn> turn_to_copy;
    if (stream == nullptr) co_await turn_to_copy.emplace(context().copy_order, context().engine).acquire();
    const Coroutine copying = in_background([this, copies = std::move(copies), stream] {
        Stream* const chosen = stream != nullptr ? stream : context().rank_device.copy_stream();
        std::exception_ptr error;
        try {
            for (const Launch& one : copies) {
                if (one.count > 0) device().copy(one.to, one.from, one.count, chosen);
            }
        } catch (...) {
            error = std::current_exception();
        }
        device().await_idle(chosen);  // also for the copies before one that has failed
        if (error) std::rethrow_exception(error);
    });
    co_await copying;
}

Coroutine DeviceOperation::copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) {
    return copy({{Launch::Verb::copy, from, to, bytes}}, stream);
}

Coroutine DeviceOperation::launch(KernelQueue& queue, Kernel kernel) {
    return in_background([this, &queue, kernel = std::move(kernel)] {
        if (queue.await_room_for(kernel)) note_launched({&queue, queue.launch(kernel)});
    });
}

Coroutine DeviceOperation::await_kernel(Launched kernel) {
    if (kernel.queue != nullptr) {
        kernel.queue->watch(kernel.number);
        co_await until([&] { return kernel.queue->ended() >= kernel.number; });
    }
    // Afterwards, since a kernel also ends when it fails.
    if (kernel.queue == nullptr || !kernel.queue->is_healthy()) co_await std::suspend_always();
}

void DeviceOperation::publish() noexcept {
    is_published_ = true;
    set_urgent(false);  // the device needs nothing more of the host
    if (turn) turn->release();
}

Coroutine DeviceOperation::serve_hand_overs() {
    if (hand_overs_.empty() || last_kernel().queue == nullptr) co_return;
    std::vector<Stream*> streams;
    for (const auto& [stream, then] : hand_overs_) streams.push_back(stream);
    const Coroutine preceding = in_background([kernel = last_kernel(), streams] {
        for (Stream* const stream : streams) kernel.queue->precede(kernel.number, stream);
    });
    set_urgent(true);
    co_await preceding;
    set_urgent(false);
    for (const auto& [stream, then] : std::exchange(hand_overs_, {})) then();
}

std::chrono::milliseconds delay_before_reporting(const std::exception_ptr& error) noexcept {
    try {
        std::rethrow_exception(error);
    } catch (const CommunicatorError&) {
        return std::chrono::milliseconds(500);
    } catch (...) {
        return {};
    }
}

Membership subgroup(const Membership& whole, std::span<const int> ranks) {
    Membership part;
    std::vector<int> members;
    for (const int rank : ranks) {
        if (rank == whole.rank) part.rank = static_cast<int>(members.size());
        members.push_back(whole.members[rank]);
    }
    part.assign_members(std::move(members));
    part.topology.size = static_cast<int>(ranks.size());
    part.topology.one_host =
        std::ranges::all_of(ranks, [&](int rank) { return whole.hosts[rank] == whole.hosts[ranks[0]]; });
    part.topology.oversubscribed = whole.topology.oversubscribed;
    part.topology.caches = whole.topology.caches;
    part.lanes = whole.lanes;
    return part;
}

}  // namespace tutti::detail::gpu
