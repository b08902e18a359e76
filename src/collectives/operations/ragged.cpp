#include "collectives/operations/families.hpp"

#include <cstring>
#include <vector>

#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

using SizeVector = std::vector<std::size_t>;

/// This rank's rows go out, and `counts_` rows come from the senders. In a reduce_scatter they go to the receivers.
class RaggedOperation final : public MultiStepOperation {
public:
    RaggedOperation(const Call& call, const Membership& membership)
        : collective_(traits_of(call.kind).collective),
          root_(call.root),
          membership_(membership),
          input_(call.input),
          sink_(call.more->sink) {
        check_buffer(call.input, "input");
        rows_ = rows_of(call.input);
        input_.shape = nullptr;
        if (sink_ != nullptr) {
            counts_.assign(collective_ == Collective::broadcast ? 1 : membership.members.size(), rows_.count);
        } else {
            counts_ = checked_list(call.more->counts, "counts", membership.size());
            offsets_ = offsets_of(counts_, "counts");
            const Blocks blocks{.offsets = offsets_.data()};
            const bool scatters = collective_ == Collective::reduce_scatter;
            if (scatters) check_sum(counts_, "counts", call.input);
            check_counterpart(call.input, call.output, "output",
                              scatters ? blocks.count(membership.rank) : offsets_.back());
            output_ = const_cast<void*>(call.output.data);
        }
        if (collective_ == Collective::alltoall) take_splits(call);
        if (sink_ == nullptr) check_own_part(call);
    }

    Coroutine run(StepRunner& lane) override {
        if (sink_ != nullptr) {
            co_await lane.run(count_collective());
            offsets_ = offsets_of(counts_, "inputs, with the other members,");
            output_ = sink_->make_room(counts_, offsets_.back() * input_.element_size);
        }
        if (collective_ == Collective::broadcast && membership_.rank == root_ && input_.count > 0)
            std::memcpy(output_, input_.data, bytes_in(input_));
        co_await lane.run(data_collective());
    }

    CollectiveArguments data_collective() const {
        const Memory memory{input_.data, output_, input_.element_size};
        const Blocks received{.offsets = offsets_.data()};
        if (collective_ == Collective::broadcast)
            return whole_arguments(collective_, {nullptr, output_, memory.element_size}, received.count(0), root_);
        if (collective_ == Collective::alltoall)
            return ragged_alltoall_arguments(memory, {.offsets = sent_offsets_.data()}, received, membership_.size());
        return block_arguments(collective_, memory, received, membership_);
    }

private:
    /// Fills in `counts_`.
    CollectiveArguments count_collective() {
        if (collective_ == Collective::broadcast)
            return whole_arguments(collective_, {nullptr, counts_.data(), sizeof(std::size_t)}, 1, root_);
        const std::size_t* const sent = collective_ == Collective::alltoall ? splits_.data() : &rows_.count;
        return block_arguments(collective_, {sent, counts_.data(), sizeof(std::size_t)}, {.each = 1}, membership_);
    }

    void take_splits(const Call& call) {
        splits_ = checked_list(call.more->splits, "splits", membership_.size());
        sent_offsets_ = offsets_of(splits_, "splits");
        check_sum(splits_, "splits", call.input);
    }

    void check_own_part(const Call& call) const {
        const int me = membership_.rank;
        if (collective_ == Collective::reduce_scatter) return check_apart(call.input, call.output, offsets_[me]);
        if (collective_ == Collective::alltoall) {
            if (splits_[me] == counts_[me]) return check_apart(call.input, call.output);
            refuse("passed splits that send it {} rows of its own, but counts that expect {}", splits_[me],
                   counts_[me]);
        }
        if (counts_[me] == rows_.count) return check_apart(call.output, call.input, offsets_[me]);
        refuse("passed counts that give it {} rows, but an input of {}", counts_[me], rows_.count);
    }

    SizeVector offsets_of(const SizeVector& rows, std::string_view role) const {
        return checked_offsets(rows, rows_.length, input_.element_size, role);
    }

    Collective collective_;
    int root_;
    const Membership& membership_;
    View input_;
    Rows rows_{};
    Sink* sink_;
    void* output_ = nullptr;
    SizeVector counts_;
    SizeVector offsets_;
    SizeVector splits_;  // of an alltoall
    SizeVector sent_offsets_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> ragged(const Call& call, const Membership& membership,
                                           CollectiveArguments& arguments) {
    auto operation = std::make_unique<RaggedOperation>(call, membership);
    if (call.more->sink == nullptr) arguments = operation->data_collective();
    return operation;
}

}  // namespace tutti::detail
