#include "device/device_operation.hpp"

#include <algorithm>
#include <chrono>

#include "base/copy.hpp"
#include "base/run_clock.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

// NCCL may notice that a peer has died or given up before the coordinator says which one, and why.
constexpr std::chrono::milliseconds wait_for_cause{500};

constexpr int subtag_shift = 27;  // in an envelope's step, above any schedule's ordinals

}  // namespace

class DeviceOperation::OffLaneCollective final : Executor::Listener {
public:
    OffLaneCollective(DeviceOperation& operation, const Membership& among, unsigned subtag)
        : operation_(operation),
          envelope_(*operation.envelope_),
          executor_(operation.context_.engine(), among, operation.lane_ + static_cast<int>(subtag), *this) {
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

DeviceOperation::~DeviceOperation() {
    stop();
    context_.unlock_bounce_buffer(this);
    for (Readiness& readiness : readiness_) context_.give_back(std::move(readiness.event));
    context_.give_back(std::move(done_));
}

void DeviceOperation::come_after(Stream* stream) {
    if (std::ranges::find(readiness_, stream, &Readiness::stream) != readiness_.end()) return;
    if (device().is_captured(stream)) refuse("passed a buffer whose stream is being captured into a graph");
    readiness_.push_back({stream, context_.take_event()});
    device().record(readiness_.back().event.get(), stream);
}

void DeviceOperation::begin(const Envelope& envelope) {
    envelope_ = &envelope;
    set_urgent(has_device_buffers());
    coroutine_ = guarded(supervise(std::move(coroutine_)));
    coroutine_.start();
}

Coroutine DeviceOperation::supervise(Coroutine coroutine) {
    co_await coroutine;
    is_done_ = true;
    notifier_.notify();
}

Coroutine DeviceOperation::guarded(Coroutine coroutine) {
    std::exception_ptr error;
    RunClock::time_point due;
    try {
        co_await coroutine;
        co_return;
    } catch (const CommunicatorError&) {
        error = std::current_exception();
        due = RunClock::now() + wait_for_cause;
    } catch (...) {
        error = std::current_exception();
    }
    co_await until([&] { return RunClock::now() > due; });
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
    coroutine_ = {};
    set_urgent(false);
    if (launch_request && !launch_request->is_granted())
        launch_request->release();  // otherwise the GPU may still use the staging areas
}

// NOLINTNEXTLINE(bugprone-exception-escape): the device is open if a stream was touched
bool DeviceOperation::holds_buffers() noexcept {
    if (communicator_ != nullptr && communicator_->is_launching && !communicators_.is_aborted(*communicator_))
        return true;
    return !std::ranges::all_of(touched_, [&](Stream* stream) { return device().is_idle(stream); });
}

void DeviceOperation::set_urgent(bool is_urgent) noexcept {
    if (std::exchange(is_urgent_, is_urgent) != is_urgent) context_.engine().add_urgency(is_urgent ? 1 : -1);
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

void DeviceOperation::list_peers(std::vector<int>& peers) const {
    for (const Executor* executor : beside_) std::ranges::copy(executor->awaited_peers(), std::back_inserter(peers));
}

// Copies.

Coroutine DeviceOperation::await_buffers() {
    const auto has_happened = [&](const Readiness& readiness) { return device().has_happened(readiness.event.get()); };
    co_await until([&] { return context_.has_staging_memory() && std::ranges::all_of(readiness_, has_happened); });
}

void DeviceOperation::touch(Stream* stream) {
    if (std::ranges::find(touched_, stream) == touched_.end()) touched_.push_back(stream);
}

void DeviceOperation::copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) {
    touch(stream);
    device().copy(to, from, bytes, stream);
}

bool DeviceOperation::has_ended(Event* event, LazyCommunicator* communicator) const {
    const bool has_happened = device().has_happened(event);
    if (communicator != nullptr)
        communicator->handle->is_settled();  // afterwards, since a kernel also ends when it fails
    return has_happened;
}

Coroutine DeviceOperation::await_stream(Stream* stream, LazyCommunicator* communicator) {
    Owned<Event> event = context_.take_event();
    device().record(event.get(), stream);
    co_await until([&] { return has_ended(event.get(), communicator); });
    context_.give_back(std::move(event));
    std::erase(touched_, stream);
}

Coroutine DeviceOperation::download(std::byte* to, const std::byte* from, std::size_t bytes) {
    StagingArea& bounce = context_.staging_memory().bounce;
    for (std::size_t done = 0; done < bytes; done += segment_bytes) {
        const std::size_t size = std::min(segment_bytes, bytes - done);
        co_await context_.lock_bounce_buffer(this);
        copy(bounce.pinned, from + done, size, bounce.stream.get());
        co_await await_stream(bounce.stream.get(), nullptr);
        copy_bytes(to + done, bounce.pinned, size);
        context_.unlock_bounce_buffer(this);
    }
}

Coroutine DeviceOperation::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
    StagingArea& bounce = context_.staging_memory().bounce;
    for (std::size_t done = 0; done < bytes; done += segment_bytes) {
        const std::size_t size = std::min(segment_bytes, bytes - done);
        co_await context_.lock_bounce_buffer(this);
        copy_bytes(bounce.pinned, from + done, size);
        copy(to + done, bounce.pinned, size, bounce.stream.get());
        co_await await_stream(bounce.stream.get(), nullptr);
        context_.unlock_bounce_buffer(this);
    }
}

// Kernels.

Coroutine DeviceOperation::launch(LazyCommunicator& communicator, std::span<const Launch> launches, Stream* stream) {
    if (launches.empty()) co_return;
    touch(stream);
    communicator_ = &communicator;
    communicator.is_launching = true;
    communicator.handle->launch(launches, stream);
    co_await until([&] { return communicator.handle->is_settled(); });
    communicator.is_launching = false;
}

void DeviceOperation::follow_callers(LazyCommunicator& communicator) {
    for (const Readiness& readiness : readiness_) device().wait(communicator.stream.get(), readiness.event.get());
}

Coroutine DeviceOperation::launch_whole(LazyCommunicator& communicator, std::span<const Launch> launches) {
    set_urgent(false);  // the GPU needs nothing more of the host
    return launch(communicator, launches, communicator.stream.get());
}

void DeviceOperation::publish_launch(LazyCommunicator& communicator) {
    Owned<Event> event = context_.take_event();
    device().record(event.get(), communicator.stream.get());
    done_ = std::move(event);
    launch_request->release();
    if (on_launched) on_launched();
}

Coroutine DeviceOperation::await_kernel(LazyCommunicator& communicator) {
    co_await until([&] { return has_ended(done_.get(), &communicator); });
    touched_.clear();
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
