// An allreduce of values whose sizes change as they are combined. It follows the schedule of a small allreduce, with a
// value in each of that schedule's places. A round takes two steps: one passes the sizes, and one the values.
#include "collectives/operations/families.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "base/copy.hpp"
#include "collectives/algorithms/builder.hpp"
#include "collectives/kernels/combiner.hpp"
#include "collectives/operations/block_table.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

class ValueReduction final : public MultiStepOperation {
public:
    ValueReduction(const Call& call, const Membership& membership)
        : membership_(membership),
          combiner_(checked_combine(call), sizeof(EncodedValue)),
          sink_(*call.more->sink),
          schedule_(select_value_allreduce(membership.topology, membership.preferences)
                        .build({membership.topology, membership.rank, 0, true})),
          values_(schedule_.scratch_buffers.size() + 2) {
        const auto* const bytes = static_cast<const std::byte*>(call.input.data);
        at(input) = {{bytes, bytes + call.input.count}, membership.members[membership.rank]};
    }

    Coroutine run(StepRunner& lane) override {
        for (std::size_t index = 0; index < schedule_.round_count(); ++index) {
            begin_round(schedule_.round(index));
            co_await lane.run(size_exchange());
            co_await lane.run(value_exchange());
            for (std::size_t step = 0; step < round_.size(); ++step) {
                if (step > 0) co_await lane.pause();
                perform(round_[step], messages_[step].value);
            }
        }
        const std::vector<std::byte>& result = at(output).bytes;
        const std::size_t size = result.size();
        copy_bytes(static_cast<std::byte*>(sink_.make_room({&size, 1}, size)), result.data(), size);
    }

private:
    struct Message {
        std::size_t size = 0;
        EncodedValue value{};  ///< If it is received.
    };

    EncodedValue& at(Place place) noexcept {
        return values_[static_cast<std::size_t>(place.storage) +
                       (place.storage == Storage::scratch ? place.buffer : 0)];
    }

    /// Makes of the round's messages an alltoall that leaves out all other pairs of ranks.
    void begin_round(std::span<const Step> round) {
        round_ = round;
        messages_.assign(round.size(), {});
        ScheduleBuilder builder(membership_.size());
        for (const Step& step : round) {
            if (step.action == Action::send) {
                builder.send(step.peer, {step.peer, 1}, input);
            } else if (step.peer >= 0) {
                builder.receive(step.peer, {step.peer, 1}, output);
            }
        }
        exchange_ = std::move(builder).finish();
    }

    /// `block_of(step, message)` gives the bytes that a step sends or receives.
    template <class BlockOf>
    CollectiveArguments exchange_of(BlockOf block_of) {
        std::vector<BlockTable::Block> sent(membership_.members.size());
        std::vector<BlockTable::Block> received(sent.size());
        for (std::size_t index = 0; index < round_.size(); ++index) {
            const Step& step = round_[index];
            if (step.peer >= 0)
                (step.action == Action::send ? sent : received)[step.peer] = block_of(step, messages_[index]);
        }
        const CollectiveArguments::Side from = sent_.assign(sent);
        const CollectiveArguments::Side to = received_.assign(received);
        CollectiveArguments arguments = ragged_alltoall_arguments({}, from.blocks, to.blocks, membership_.size());
        arguments.input = from;
        arguments.output = to;
        arguments.schedule = &exchange_;
        return arguments;
    }

    CollectiveArguments size_exchange() {
        return exchange_of([&](const Step& step, Message& message) -> BlockTable::Block {
            if (step.action == Action::send) message.size = at(step.from).bytes.size();
            return {&message.size, sizeof message.size};
        });
    }

    CollectiveArguments value_exchange() {
        return exchange_of([&](const Step& step, Message& message) -> BlockTable::Block {
            if (step.action == Action::send) return {at(step.from).bytes.data(), message.size};
            message.value = {std::vector<std::byte>(message.size), membership_.members[step.peer]};
            return {message.value.bytes.data(), message.size};
        });
    }

    void perform(const Step& step, EncodedValue& received) {
        switch (step.action) {
        case Action::send: break;
        case Action::receive: at(step.to) = std::move(received); break;
        case Action::copy:
        case Action::convert: at(step.to) = at(step.from); break;
        case Action::receive_reduce:
            at(step.to) = step.other_first ? combined(received, at(step.from)) : combined(at(step.from), received);
        }
    }

    EncodedValue combined(const EncodedValue& left, const EncodedValue& right) {
        // The function constructs its result, so it gets memory without an object in it.
        union Room {
            Room() noexcept {}  // NOLINT(modernize-use-equals-default): that would delete it
            ~Room() {}          // NOLINT(modernize-use-equals-default)
            EncodedValue value;
        } room;
        combiner_.apply_directly(&room.value, &left, &right);
        if (combiner_.is_out_of_memory()) throw std::bad_alloc();
        if (combiner_.has_failed()) throw BadArgument(combiner_.failure());
        EncodedValue result{std::move(room.value.bytes), membership_.members[membership_.rank]};
        std::destroy_at(&room.value);
        return result;
    }

    const Membership& membership_;
    Combiner combiner_;
    Sink& sink_;
    Schedule schedule_;
    std::vector<EncodedValue> values_;  // the input, the output and the scratch buffers
    std::span<const Step> round_;
    std::vector<Message> messages_;  // for each step of the round
    Schedule exchange_;
    BlockTable sent_;
    BlockTable received_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> value_reduction(const Call& call, const Membership& membership) {
    return std::make_unique<ValueReduction>(call, membership);
}

}  // namespace tutti::detail
