// A group goes in batches. A large buffer is a batch of its own, and is not copied. Small ones of one type are packed
// into a staging block, and unpacked after one collective. The batches depend only on what the members agree on.
#include "collectives/operations/families.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/copy.hpp"
#include "collectives/operations/group_checks.hpp"

namespace tutti::detail {

namespace {

struct Item {
    const std::byte* input;
    std::byte* output;
    Rows rows;  ///< Of the input.
    std::size_t element_size;
    ElementType type;
    std::size_t index;  ///< In the group.

    std::size_t input_bytes() const noexcept { return rows.count * rows.length * element_size; }
    auto element() const noexcept { return std::pair(type, element_size); }
};

class Grouped final : public MultiStepOperation {
public:
    Grouped(const Call& call, const Membership& membership, BlockPool& pool)
        : collective_(traits_of(call.kind).collective),
          op_(call.op),
          prescale_(call.prescale),
          postscale_(call.postscale),
          membership_(membership),
          pool_(pool) {
        items_.reserve(call.more->inputs.size());
        check_group(call.more->inputs, call.more->outputs, [&](const View& in, const View& out) {
            if (collective_ == Collective::allreduce) check_allreduce(in, out);
            if (collective_ == Collective::reduce_scatter) checked_reduce_scatter(in, out, membership);
            if (collective_ == Collective::allgather) {
                checked_allgather(in, out, membership);
            } else if (items_.empty() || items_.back().type != in.type) {
                checked_reduction(call, in.type, membership.size());
            }
            auto* output = static_cast<std::byte*>(const_cast<void*>(out.data));
            items_.push_back(
                {static_cast<const std::byte*>(in.data), output, rows_of(in), in.element_size, in.type, items_.size()});
        });
        const auto order = [&](const Item& item) { return std::tuple(is_large(item), item.element(), item.index); };
        if (!std::ranges::is_sorted(items_, {}, order)) std::ranges::sort(items_, {}, order);
    }

    Coroutine run(StepRunner& lane) override {
        if (items_.empty()) co_await lane.run(barrier_arguments());
        for (rest_ = items_; !rest_.empty();) {
            take_batch();
            if (batch_.size() == 1) {
                co_await lane.run(unpacked(batch_.front()));
            } else {
                co_await lane.run(pack());
                unpack();
            }
        }
    }

private:
    /// Within a host a batch should stay in the cache. Between hosts it should be worth its round trips.
    std::size_t batch_bytes() const noexcept {
        return membership_.topology.one_host ? 256 << 10 : membership_.for_one_lane(4 << 20);
    }

    std::size_t staged_bytes(const Item& item) const noexcept {
        return item.input_bytes() * (collective_ == Collective::allgather ? membership_.members.size() : 1);
    }

    bool is_large(const Item& item) const noexcept { return staged_bytes(item) > batch_bytes_ / 8; }

    Blocks shares(const Item& item) const noexcept {
        return Blocks::even(item.rows.count, membership_.size(), item.rows.length);
    }

    void take_batch() {
        std::size_t count = 1;
        std::size_t bytes = staged_bytes(rest_.front());
        for (; count < rest_.size() && !is_large(rest_[count]) && rest_[count].element() == rest_.front().element();
             ++count) {
            if (bytes + staged_bytes(rest_[count]) > batch_bytes_) break;
            bytes += staged_bytes(rest_[count]);
        }
        batch_ = rest_.first(count);
        rest_ = rest_.subspan(count);
        if (count > 1 && staging_.size() < std::max<std::size_t>(bytes, 1)) staging_ = pool_.take(bytes);
    }

    /// For an allreduce, `blocks.each` is the count.
    CollectiveArguments arguments_over(const void* input, const void* output, const Blocks& blocks) const {
        const Item& first = batch_.front();
        const Memory memory{input, output, first.element_size};
        if (collective_ == Collective::allgather)
            return block_arguments(Collective::allgather, memory, blocks, membership_);
        const Reduction reduction(first.type, op_, prescale_, postscale_, membership_.size());
        if (collective_ == Collective::allreduce)
            return reducing(whole_arguments(Collective::allreduce, memory, blocks.each), reduction);
        return reducing(block_arguments(Collective::reduce_scatter, memory, blocks, membership_), reduction);
    }

    CollectiveArguments unpacked(const Item& item) const {
        if (collective_ == Collective::reduce_scatter) return arguments_over(item.input, item.output, shares(item));
        return arguments_over(item.input, item.output, {.each = item.rows.count * item.rows.length});
    }

    /// Every collective over the staging block is in place.
    CollectiveArguments pack() {
        const std::size_t element_size = batch_.front().element_size;
        std::byte* const staging = staging_.data();
        if (collective_ == Collective::reduce_scatter) {
            std::byte* at = staging;
            offsets_.assign(1, 0);
            for (int rank = 0; rank < membership_.size(); ++rank) {
                for (const Item& item : batch_) {
                    const Blocks blocks = shares(item);
                    at = copy_bytes(at, item.input + blocks.offset(rank) * element_size,
                                    blocks.count(rank) * element_size);
                }
                offsets_.push_back(static_cast<std::size_t>(at - staging) / element_size);
            }
            return arguments_over(staging, staging + offsets_[membership_.rank] * element_size,
                                  {.offsets = offsets_.data()});
        }
        std::size_t bytes = 0;
        for (const Item& item : batch_) bytes += item.input_bytes();
        std::byte* const mine =
            staging + (collective_ == Collective::allgather ? bytes * static_cast<std::size_t>(membership_.rank) : 0);
        std::byte* at = mine;
        for (const Item& item : batch_) at = copy_bytes(at, item.input, item.input_bytes());
        return arguments_over(mine, staging, {.each = bytes / element_size});
    }

    void unpack() const {
        const std::byte* at = staging_.data();
        const auto copy_out = [&](std::byte* to, std::size_t bytes) {
            copy_bytes(to, std::exchange(at, at + bytes), bytes);
        };
        if (collective_ == Collective::reduce_scatter) {
            at += offsets_[membership_.rank] * batch_.front().element_size;
            for (const Item& item : batch_)
                copy_out(item.output, shares(item).count(membership_.rank) * item.element_size);
            return;
        }
        const std::size_t parts = collective_ == Collective::allgather ? membership_.members.size() : 1;
        for (std::size_t part = 0; part < parts; ++part) {
            for (const Item& item : batch_) copy_out(item.output + part * item.input_bytes(), item.input_bytes());
        }
    }

    Collective collective_;
    Op op_;
    double prescale_;
    double postscale_;
    const Membership& membership_;
    BlockPool& pool_;
    std::size_t batch_bytes_ = batch_bytes();
    std::vector<Item> items_;  // the small ones first, by type
    std::span<const Item> batch_;
    std::span<const Item> rest_;
    BlockPool::Block staging_;
    std::vector<std::size_t> offsets_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> grouped(const Call& call, const Membership& membership, BlockPool& pool) {
    return std::make_unique<Grouped>(call, membership, pool);
}

}  // namespace tutti::detail
