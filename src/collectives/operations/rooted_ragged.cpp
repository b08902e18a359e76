// Only the root and each member know the size of that member's block, so no block can be passed on by a third rank.
// These operations therefore always go by the star, in which the root moves no more bytes than in a tree.
#include "collectives/operations/families.hpp"

#include <vector>

#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

class RootedRagged final : public MultiStepOperation {
public:
    RootedRagged(const Call& call, const Membership& membership)
        : collective_(traits_of(call.kind).collective),
          root_(call.root),
          membership_(membership),
          sink_(call.more->sink),
          counts_(membership.members.size()) {
        const bool is_output_shaped = call.kind == Kind::scatter_ragged_into;
        const View& model = is_output_shaped ? call.output : call.input;
        check_buffer(model, is_output_shaped ? "output" : "input");
        const Rows rows = rows_of(model);
        row_length_ = rows.length;
        own_rows_ = rows.count;
        memory_ = {reads_input(call, membership.rank) ? call.input.data : nullptr,
                   writes_output(call, membership.rank) ? call.output.data : nullptr, model.element_size};
        if (is_root() && call.kind != Kind::gather_ragged) take_counts(call, model);
    }

    Coroutine run(StepRunner& lane) override {
        if (sink_ != nullptr) co_await lane.run(count_collective());
        if (!is_root()) counts_[membership_.rank] = own_rows_;
        offsets_ = checked_offsets(counts_, row_length_, memory_.element_size, "inputs, with the other members,");
        if (sink_ != nullptr) make_room();

        CollectiveArguments arguments =
            block_arguments(collective_, memory_, {.offsets = offsets_.data()}, membership_, root_);
        star_ = build_schedule(*find_algorithm(collective_, "star"), {membership_.topology, membership_.rank, root_},
                               arguments.in_place);
        arguments.schedule = &star_;
        co_await lane.run(arguments);
    }

private:
    bool is_root() const noexcept { return membership_.rank == root_; }
    bool gathers() const noexcept { return collective_ == Collective::gather; }

    void take_counts(const Call& call, const View& model) {
        counts_ = checked_list(call.more->counts, "counts", membership_.size());
        offsets_ = checked_offsets(counts_, row_length_, model.element_size, "counts");
        if (sink_ != nullptr) return check_sum(counts_, "counts", call.input);
        if (counts_[root_] != own_rows_) {
            refuse("passed counts that give it {} rows, but an {} of {}", counts_[root_],
                   gathers() ? "input" : "output", own_rows_);
        }
        const View& whole = gathers() ? call.output : call.input;
        check_counterpart(model, whole, gathers() ? "output" : "input", offsets_.back());
        check_apart(whole, model, offsets_[root_]);
    }

    /// Tells the receivers how many rows come.
    CollectiveArguments count_collective() {
        const std::size_t* const all = is_root() ? counts_.data() : nullptr;
        const Memory memory{gathers() ? &own_rows_ : all, gathers() ? all : &own_rows_, sizeof(std::size_t)};
        return block_arguments(collective_, memory, {.each = 1}, membership_, root_);
    }

    void make_room() {
        if (!gathers()) {
            std::vector<std::size_t> from_each(counts_.size());
            from_each[root_] = own_rows_;
            memory_.output = sink_->make_room(from_each, own_rows_ * row_length_ * memory_.element_size);
        } else if (is_root()) {
            memory_.output = sink_->make_room(counts_, offsets_.back() * memory_.element_size);
        }
    }

    Collective collective_;
    int root_;
    const Membership& membership_;
    Sink* sink_;
    Memory memory_;
    std::size_t row_length_ = 1;
    std::size_t own_rows_ = 0;
    std::vector<std::size_t> counts_;  // a member other than the root has only its own
    std::vector<std::size_t> offsets_;
    Schedule star_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> rooted_ragged(const Call& call, const Membership& membership) {
    return std::make_unique<RootedRagged>(call, membership);
}

}  // namespace tutti::detail
