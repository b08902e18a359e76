#include "device/device_operation.hpp"

#include <algorithm>
#include <chrono>

#include "base/copy.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

// NCCL may notice that a peer has died or given up before the coordinator says which one, and why.
constexpr std::chrono::milliseconds wait_for_cause{500};

constexpr int strand_shift = 27;  // in an envelope's step, above any schedule's ordinals

}  // namespace

class DeviceOperation::Beside final : Executor::Listener {
public:
    Beside(DeviceOperation& operation, const Membership& among, unsigned strand)
        : operation_(operation),
          envelope_(*operation.envelope_),
          executor_(operation.context_.engine(), among, operation.lane_ + static_cast<int>(strand), *this) {
        envelope_.step |= strand << strand_shift;
        operation.beside_.push_back(&executor_);
    }
    Beside(const Beside&) = delete;
    ~Beside() { std::erase(operation_.beside_, &executor_); }

    void start(const CollectiveArguments& arguments) { executor_.start(arguments, envelope_); }
    bool is_done() const noexcept { return is_done_; }

private:
    void on_collective_done() override {
        is_done_ = true;
        operation_.bell_.ring();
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
    context_.alight(this);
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
    bell_.ring();
}

Coroutine DeviceOperation::guarded(Coroutine coroutine) {
    using Clock = std::chrono::steady_clock;
    std::exception_ptr error;
    Clock::time_point due;
    try {
        co_await coroutine;
        co_return;
    } catch (const Breakdown&) {
        error = std::current_exception();
        due = Clock::now() + wait_for_cause;
    } catch (...) {
        error = std::current_exception();
    }
    co_await until([&] { return Clock::now() > due; });
    fail(error);
    co_await std::suspend_always();
}

void DeviceOperation::fail(std::exception_ptr error) noexcept {
    if (!error_) error_ = std::move(error);
    bell_.ring();
}

Coroutine DeviceOperation::run(StepRunner& lane) {
    runner_ = &lane;
    bell_.ring();
    while (!is_done_ && !error_) co_await bell_;
    if (!is_done_) std::rethrow_exception(error_);
}

void DeviceOperation::stop() noexcept {
    coroutine_ = {};
    set_urgent(false);
    if (ticket && !ticket->has_turn()) ticket->pass_on();  // a holder keeps the bays until it is quiet
}

// NOLINTNEXTLINE(bugprone-exception-escape): the device is open if a stream was touched
bool DeviceOperation::holds_buffers() noexcept {
    if (clique_ != nullptr && clique_->is_launching && !cliques_.is_aborted(*clique_)) return true;
    return !std::ranges::all_of(touched_, [&](Stream* stream) { return device().is_idle(stream); });
}

void DeviceOperation::set_urgent(bool is_urgent) noexcept {
    if (std::exchange(is_urgent_, is_urgent) != is_urgent) context_.engine().add_urgency(is_urgent ? 1 : -1);
}

// Collectives.

Coroutine DeviceOperation::reach_lane() {
    while (runner_ == nullptr) co_await bell_;
}

Coroutine DeviceOperation::run_on_lane(CollectiveArguments arguments) {
    while (runner_ == nullptr) co_await bell_;
    co_await runner_->run(arguments);
}

Coroutine DeviceOperation::run_on_lane(MultiStepOperation& steps) {
    co_await reach_lane();
    co_await steps.run(*runner_);
}

Coroutine DeviceOperation::run_beside(const Membership& among, CollectiveArguments arguments, unsigned strand) {
    Beside beside(*this, among, strand);
    beside.start(arguments);
    while (!beside.is_done()) co_await bell_;
}

void DeviceOperation::list_peers(std::vector<int>& peers) const {
    for (const Executor* executor : beside_) std::ranges::copy(executor->awaited_peers(), std::back_inserter(peers));
}

// Copies.

Coroutine DeviceOperation::await_buffers() {
    const auto has_happened = [&](const Readiness& readiness) { return device().has_happened(readiness.event.get()); };
    co_await until([&] { return context_.is_equipped() && std::ranges::all_of(readiness_, has_happened); });
}

void DeviceOperation::touch(Stream* stream) {
    if (std::ranges::find(touched_, stream) == touched_.end()) touched_.push_back(stream);
}

void DeviceOperation::copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) {
    touch(stream);
    device().copy(to, from, bytes, stream);
}

bool DeviceOperation::has_ended(Event* event, Clique* clique) const {
    const bool has_happened = device().has_happened(event);
    if (clique != nullptr) clique->communicator->is_settled();  // afterwards, since a kernel also ends when it fails
    return has_happened;
}

Coroutine DeviceOperation::await_stream(Stream* stream, Clique* clique) {
    Owned<Event> event = context_.take_event();
    device().record(event.get(), stream);
    co_await until([&] { return has_ended(event.get(), clique); });
    context_.give_back(std::move(event));
    std::erase(touched_, stream);
}

Coroutine DeviceOperation::download(std::byte* to, const std::byte* from, std::size_t bytes) {
    Bay& ferry = context_.equipment().ferry;
    for (std::size_t done = 0; done < bytes; done += segment_bytes) {
        const std::size_t size = std::min(segment_bytes, bytes - done);
        co_await context_.board(this);
        copy(ferry.pinned, from + done, size, ferry.stream.get());
        co_await await_stream(ferry.stream.get(), nullptr);
        copy_bytes(to + done, ferry.pinned, size);
        context_.alight(this);
    }
}

Coroutine DeviceOperation::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
    Bay& ferry = context_.equipment().ferry;
    for (std::size_t done = 0; done < bytes; done += segment_bytes) {
        const std::size_t size = std::min(segment_bytes, bytes - done);
        co_await context_.board(this);
        copy_bytes(ferry.pinned, from + done, size);
        copy(to + done, ferry.pinned, size, ferry.stream.get());
        co_await await_stream(ferry.stream.get(), nullptr);
        context_.alight(this);
    }
}

// Kernels.

Coroutine DeviceOperation::launch(Clique& clique, std::span<const Launch> launches, Stream* stream) {
    if (launches.empty()) co_return;
    touch(stream);
    clique_ = &clique;
    clique.is_launching = true;
    clique.communicator->launch(launches, stream);
    co_await until([&] { return clique.communicator->is_settled(); });
    clique.is_launching = false;
}

void DeviceOperation::follow_callers(Clique& clique) {
    for (const Readiness& readiness : readiness_) device().wait(clique.stream.get(), readiness.event.get());
}

Coroutine DeviceOperation::launch_whole(Clique& clique, std::span<const Launch> launches) {
    set_urgent(false);  // the GPU needs nothing more of the host
    return launch(clique, launches, clique.stream.get());
}

void DeviceOperation::announce(Clique& clique) {
    Owned<Event> event = context_.take_event();
    device().record(event.get(), clique.stream.get());
    done_ = std::move(event);
    ticket->pass_on();
    if (on_launched) on_launched();
}

Coroutine DeviceOperation::await_kernel(Clique& clique) {
    co_await until([&] { return has_ended(done_.get(), &clique); });
    touched_.clear();
}

Membership subgroup(const Membership& whole, std::span<const int> ranks) {
    Membership part;
    for (const int rank : ranks) {
        if (rank == whole.rank) part.rank = static_cast<int>(part.members.size());
        part.members.push_back(whole.members[rank]);
    }
    part.topology.size = static_cast<int>(ranks.size());
    part.topology.one_host =
        std::ranges::all_of(ranks, [&](int rank) { return whole.hosts[rank] == whole.hosts[ranks[0]]; });
    part.topology.crowded = whole.topology.crowded;
    part.topology.caches = whole.topology.caches;
    part.lanes = whole.lanes;
    return part;
}

}  // namespace tutti::detail::gpu
