#include "collectives/operations/ragged.hpp"

#include <cstring>
#include <vector>

#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

using SizeVector = std::vector<std::size_t>;

/// What the three have in common: this rank's rows go out, and `counts_` rows come from the senders.
class RaggedProcedure : public Procedure {
public:
    RaggedProcedure(const Call& call, const Membership& membership, std::size_t senders)
        : membership_(membership), input_(call.input), sink_(call.more->sink), counts_(senders) {
        check_buffer(call.input, "input");
        rows_ = rows_of(call.input);
        input_.shape = nullptr;
        if (sink_ != nullptr) return;
        counts_ = checked_list(call.more->counts, "counts");
        offsets_ = offsets_of(counts_, "counts");
        check_counterpart(call.input, call.output, "output", offsets_.back());
        output_ = call.output.data;
        stage_ = Stage::data;
    }

    std::optional<CollectiveArguments> next() final {
        if (stage_ == Stage::done) return std::nullopt;
        if (std::exchange(stage_, stage_ == Stage::sizes ? Stage::data : Stage::done) == Stage::sizes)
            return size_collective();
        if (sink_ != nullptr) {
            offsets_ = offsets_of(counts_, "inputs, with the other members,");
            output_ = sink_->make_room(counts_, offsets_.back() * input_.element_size);
        }
        return data_collective({input_.data, output_, input_.element_size}, {.offsets = offsets_.data()});
    }

protected:
    /// Fills in `counts_`.
    virtual CollectiveArguments size_collective() = 0;
    virtual CollectiveArguments data_collective(const Memory& memory, const Blocks& received) = 0;

    SizeVector checked_list(std::span<const std::size_t> list, std::string_view role) const {
        if (std::ssize(list) != membership_.size()) {
            refuse("passed {} with {} entries, but the set has {} members", role, list.size(), membership_.size());
        }
        for (const std::size_t entry : list) {
            if (const auto value = static_cast<std::ptrdiff_t>(entry); value < 0)
                refuse("passed {} with the negative entry {}", role, value);
        }
        return {list.begin(), list.end()};
    }

    /// In elements, with the total last.
    SizeVector offsets_of(const SizeVector& rows, std::string_view role) const {
        SizeVector offsets{0};
        for (const std::size_t count : rows) {
            std::size_t elements = 0;
            if (__builtin_mul_overflow(count, rows_.length, &elements) ||
                elements > max_buffer_bytes / input_.element_size - offsets.back()) {
                refuse("passed {} that add up to more than any memory can hold", role);
            }
            offsets.push_back(offsets.back() + elements);
        }
        return offsets;
    }

    const Membership& membership_;
    View input_;
    Rows rows_{};
    Sink* sink_;
    SizeVector counts_;
    SizeVector offsets_;

private:
    enum class Stage : std::uint8_t { sizes, data, done };

    const void* output_ = nullptr;
    Stage stage_ = Stage::sizes;
};

class Allgather final : public RaggedProcedure {
public:
    Allgather(const Call& call, const Membership& membership)
        : RaggedProcedure(call, membership, membership.members.size()) {
        if (sink_ != nullptr) return;
        if (counts_[membership.rank] != rows_.count) {
            refuse("passed counts that give it {} rows, but an input of {}", counts_[membership.rank], rows_.count);
        }
        check_apart(call.output, call.input, offsets_[membership.rank]);
    }

private:
    CollectiveArguments size_collective() override {
        return block_arguments(Collective::allgather, {&rows_.count, counts_.data(), sizeof(std::size_t)}, {.each = 1},
                               membership_);
    }

    CollectiveArguments data_collective(const Memory& memory, const Blocks& received) override {
        return block_arguments(Collective::allgather, memory, received, membership_);
    }
};

class Alltoall final : public RaggedProcedure {
public:
    Alltoall(const Call& call, const Membership& membership)
        : RaggedProcedure(call, membership, membership.members.size()),
          splits_(checked_list(call.more->splits, "splits")),
          sent_offsets_(offsets_of(splits_, "splits")) {
        std::size_t total = 0;
        for (const std::size_t split : splits_) {
            if (__builtin_add_overflow(total, split, &total)) refuse("passed splits whose sum overflows");
        }
        if (total != rows_.count) {
            refuse("passed splits that add up to {}, but an input of {} {}", total, rows_.count,
                   call.input.shape != nullptr ? "rows" : "elements");
        }
        if (sink_ != nullptr) return;
        if (const int me = membership.rank; splits_[me] != counts_[me]) {
            refuse("passed splits that send it {} rows of its own, but counts that expect {}", splits_[me],
                   counts_[me]);
        }
        check_apart(call.input, call.output);
    }

private:
    CollectiveArguments size_collective() override {
        return block_arguments(Collective::alltoall, {splits_.data(), counts_.data(), sizeof(std::size_t)}, {.each = 1},
                               membership_);
    }

    CollectiveArguments data_collective(const Memory& memory, const Blocks& received) override {
        return ragged_alltoall_arguments(memory, {.offsets = sent_offsets_.data()}, received, membership_.size());
    }

    SizeVector splits_;
    SizeVector sent_offsets_;
};

class Broadcast final : public RaggedProcedure {
public:
    Broadcast(const Call& call, const Membership& membership) : RaggedProcedure(call, membership, 1), root_(call.root) {
        counts_.front() = rows_.count;
    }

private:
    CollectiveArguments size_collective() override {
        return whole_arguments(Collective::broadcast, {nullptr, counts_.data(), sizeof(std::size_t)}, 1, root_);
    }

    CollectiveArguments data_collective(const Memory& memory, const Blocks& received) override {
        const CollectiveArguments arguments = whole_arguments(
            Collective::broadcast, {nullptr, memory.output, memory.element_size}, received.count(0), root_);
        if (membership_.rank == root_ && arguments.count > 0)
            std::memcpy(arguments.output.data, memory.input, bytes_in(input_));
        return arguments;
    }

    int root_;
};

}  // namespace

std::unique_ptr<Procedure> ragged_allgather(const Call& call, const Membership& membership) {
    return std::make_unique<Allgather>(call, membership);
}

std::unique_ptr<Procedure> ragged_alltoall(const Call& call, const Membership& membership) {
    return std::make_unique<Alltoall>(call, membership);
}

std::unique_ptr<Procedure> ragged_broadcast(const Call& call, const Membership& membership) {
    return std::make_unique<Broadcast>(call, membership);
}

}  // namespace tutti::detail
