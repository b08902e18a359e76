// A message takes no place in any order of calls, but its kernel needs one in the order of the messages' launches. So
// its two ends wait until they are paired, and until their streams are through with the buffers, or the kernel would
// hold up later ones. They then take their turns, the lower world rank first. Two-phase locking in a fixed order gives
// all messages one sequence, without deadlock. The messages between two ranks that have gathered by then are one batch:
// they share the turns and the kernel.
#include <algorithm>

#include "collectives/operations/plain_arguments.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {
class DeviceMessage;
}

/// One end's view of a batch. Its first message acts for all.
struct MessageBatch {
    enum class Stage : std::uint8_t { gathering, closed, declined, launched, ended };

    explicit MessageBatch(Engine& engine) noexcept : changed(engine) {}

    void advance(Stage next) noexcept {
        stage = next;
        changed.notify();
    }

    std::map<std::uint32_t, DeviceMessage*> messages;  ///< By their places in the kernel.
    Stage stage = Stage::gathering;
    bool is_proposed = false;
    bool is_set_wide = false;  ///< It takes the communicator of all members, and not the pair's.
    DeviceOperation::Activity activity;
    Notifier changed;
};

namespace {

constexpr int sender = 0;
constexpr int receiver = 1;
constexpr std::size_t piece_bytes = 1 << 20;
constexpr std::size_t most_pairs = 4;  // of a set, since each communicator takes device memory

CollectiveArguments broadcast_of(void* data, std::size_t bytes, int root) noexcept {
    return whole_arguments(Collective::broadcast, {nullptr, data}, bytes, root);
}

/// What the lower rank says of each message.
struct Proposal {
    std::uint64_t library = 0;  ///< Zero for the way through the host.
    std::uint32_t batch_size = 0;
    std::uint32_t index = 0;
    std::uint64_t is_set_wide = 0;
};

class DeviceMessage final : public DeviceOperation {
    using Stage = MessageBatch::Stage;

public:
    /// `end` is read only once the operation has reached its lane.
    DeviceMessage(SetDevices& set, const MessageEnd& end, DeviceCall* on_device)
        : DeviceOperation(set, on_device, 0), end_(end) {
        refuse_capture(on_device, "only collectives can be");
    }

    void begin(const Envelope& envelope) override { envelope_ = &envelope; }

    // A receive may wait long for its message, and needs nothing of the host meanwhile.
    Coroutine run(StepRunner& runner) override {
        start_body();
        return DeviceOperation::run(runner);
    }

private:
    bool sends() const noexcept { return membership().rank == sender; }
    int peer() const noexcept { return membership().members[1 - membership().rank]; }
    int lower_end() const noexcept { return membership().members[sender] < membership().members[receiver] ? 0 : 1; }

    /// A message the other way with the same number has the same envelope but for the subtag.
    Coroutine run_in_pair(CollectiveArguments arguments) {
        return run_off_lane(membership(), arguments, 1 + lower_end());
    }

    Coroutine body() override {
        co_await reach_lane();
        co_await await_buffers();
        if (end_.outcome == MessageEnd::Outcome::delivered) {  // from a host buffer, which did not have to wait
            co_return co_await copy(end_.data, end_.kept.data(), end_.size);
        }
        const Membership& pair = membership();
        if (end_.is_on_device && end_.is_peer_on_device && end_.size > 0 && pair.members[0] != pair.members[1] &&
            (pair.topology.one_host || context().setup.library_crosses_hosts)) {
            co_await run_in_pair(barrier_arguments());  // no turn is kept while the other end's stream is busy
            if (pair.rank == lower_end()) co_await propose();
            if (pair.rank != lower_end()) co_await answer();
        }
        if (batch_) {
            while (batch_->stage <= Stage::closed) co_await batch_->changed;
        }
        if (!batch_ || batch_->stage == Stage::declined) co_return co_await run_through_host();
        co_await serve_hand_overs();
        if (leads_) {
            co_await await_kernel(last_kernel());
            co_await run_in_pair(barrier_arguments());  // the other end's kernel may have been aborted
            batch_->advance(Stage::ended);
        }
        while (batch_->stage != Stage::ended) co_await batch_->changed;
    }

    std::uint64_t own_library() const noexcept {
        const CollectiveLibrary* const library = device().library();
        return library != nullptr && library->allows_concurrent_launches() ? MemberPlacement::of(&device()).library : 0;
    }

    bool may_have_communicator(bool is_set_wide) const {
        if (is_set_wide) return set().of_messages != nullptr;
        return set().of_pair.contains(peer()) || set().of_pair.size() < most_pairs;
    }

    void join_batch() {
        std::shared_ptr<MessageBatch>& open = set().open_batches[peer()];
        if (!open) open = std::make_shared<MessageBatch>(context().engine);
        batch_ = open;
    }

    Coroutine acquire_turn() {
        take_turn(Priority::highest);
        return turn->acquire();
    }

    Coroutine propose() {
        Proposal proposal;
        if (own_library() != 0 && (may_have_communicator(true) || may_have_communicator(false))) {
            join_batch();
            proposal.index = static_cast<std::uint32_t>(batch_->messages.size());
            batch_->messages[proposal.index] = this;
            leads_ = proposal.index == 0;
            if (leads_) {
                co_await lane().pause();  // for the messages that were paired in the same step
                co_await acquire_turn();
                set().open_batches.erase(peer());
                batch_->is_set_wide = may_have_communicator(true);
                batch_->is_proposed = may_have_communicator(batch_->is_set_wide);
                if (!batch_->is_proposed) turn->release();
                batch_->advance(batch_->is_proposed ? Stage::closed : Stage::declined);
            }
            while (batch_->stage == Stage::gathering) co_await batch_->changed;
            if (batch_->is_proposed) proposal.library = own_library();
            proposal.batch_size = static_cast<std::uint32_t>(batch_->messages.size());
            proposal.is_set_wide = batch_->is_set_wide ? 1 : 0;
        }
        co_await run_in_pair(broadcast_of(&proposal, sizeof proposal, lower_end()));
        if (leads_ && proposal.library != 0) co_await settle(false);
    }

    Coroutine answer() {
        Proposal proposal;
        co_await run_in_pair(broadcast_of(&proposal, sizeof proposal, lower_end()));
        if (proposal.library == 0) co_return;
        join_batch();  // the lower rank proposes no other until this one is answered
        batch_->messages[proposal.index] = this;
        batch_->changed.notify();
        leads_ = proposal.index == 0;
        if (!leads_) co_return;
        while (batch_->messages.size() < proposal.batch_size) co_await batch_->changed;
        set().open_batches.erase(peer());
        batch_->is_set_wide = proposal.is_set_wide != 0;
        if (proposal.library == own_library()) co_await acquire_turn();
        co_await settle(turn && may_have_communicator(batch_->is_set_wide));
    }

    /// The higher rank says whether it `accepts`. If so, both launch.
    Coroutine settle(bool accepts) {
        co_await run_in_pair(broadcast_of(&accepts, sizeof accepts, 1 - lower_end()));
        if (accepts) co_await launch_batch();
        if (turn) turn->release();
        batch_->advance(accepts ? Stage::launched : Stage::declined);
    }

    Coroutine launch_batch() {
        Membership ascending = membership();
        ascending.assign_members({std::ranges::min(ascending.members), std::ranges::max(ascending.members)});
        ascending.rank = 1 - ascending.rank_of(peer());
        const Membership& among = batch_->is_set_wide ? set().membership : ascending;
        std::shared_ptr<KernelQueue>& queue = batch_->is_set_wide ? set().of_messages : set().of_pair[peer()];
        co_await form(*this, queue, among, Priority::highest, 1 + lower_end());

        Kernel kernel;
        for (const auto& [index, message] : batch_->messages) {
            const MessageEnd& end = message->end_;
            kernel.launches.push_back({message->sends() ? Launch::Verb::send : Launch::Verb::receive, end.data,
                                       end.data, end.size, among.rank_of(peer())});
            message->share_activity(batch_->activity);
        }
        const Coroutine launching = launch(*queue, std::move(kernel));
        co_await launching;
        for (const auto& [index, message] : batch_->messages) message->publish();
    }

    Coroutine run_through_host() {
        const bool is_staged = has_device_buffers();
        if (is_staged) piece_ = context().engine.pool().take(std::min(end_.size, piece_bytes));
        for (std::size_t done = 0; done < end_.size; done += piece_bytes) {
            const std::size_t bytes = std::min(piece_bytes, end_.size - done);
            std::byte* const piece = is_staged ? piece_.data() : end_.data + done;
            if (is_staged && sends()) co_await copy(piece, end_.data + done, bytes);
            co_await run_on_lane(broadcast_of(piece, bytes, sender));
            if (is_staged && !sends()) co_await copy(end_.data + done, piece, bytes);
        }
    }

    const MessageEnd& end_;
    std::shared_ptr<MessageBatch> batch_;
    bool leads_ = false;
    BlockPool::Block piece_;
};

}  // namespace

std::unique_ptr<DeviceOperation> message_operation(SetDevices& set, const MessageEnd& end, DeviceCall* on_device) {
    return std::make_unique<DeviceMessage>(set, end, on_device);
}

}  // namespace tutti::detail::gpu
