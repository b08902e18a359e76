// Adasum with the traffic of one allreduce. An alltoall leaves each rank with one slice of every member's input. For
// each level of the tree, the ranks add up the dot products of their slices. Then each writes its slice of the root,
// and an allgather completes the result.
//
// A large buffer's `body` divides evenly among the ranks, and is worked on in the output. Its last few elements, and
// all of a small buffer, are its `tail`. The tails of a batch of buffers travel together in a staging block, padded
// with zeros, and the batch shares each level's allreduce. The batches depend only on what the members agree on.
#include "collectives/operations/families.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "collectives/kernels/adasum_tree.hpp"
#include "collectives/operations/group_checks.hpp"

namespace tutti::detail {

namespace {

/// Up to this size, copying a buffer costs less than two collectives of its own.
constexpr std::size_t small_bytes = 64 << 10;

/// Bounds the scratch memory, and what is read between two pauses.
constexpr std::size_t batch_bytes = 2 << 20;

/// One buffer of the call. Sizes are in bytes.
struct Vector {
    Vector(const View& in, const View& out, std::size_t ranks) noexcept
        : input(static_cast<const std::byte*>(in.data)),
          output(static_cast<std::byte*>(const_cast<void*>(out.data))),
          type(in.type),
          size(bytes_in(in)),
          body_slice(size > small_bytes ? in.count / ranks * in.element_size : 0),
          body_size(body_slice * ranks),
          tail_slice(((size - body_size) / in.element_size + ranks - 1) / ranks * in.element_size) {}

    Slices body() const noexcept { return {output, body_slice, body_slice / size_of(type), type}; }

    /// Where `rank`'s slice of the tail lies in the buffer. The last ranks' are short or empty.
    Extent tail_extent(std::size_t rank) const noexcept {
        const std::size_t offset = std::min(body_size + rank * tail_slice, size);
        return {offset, std::min(tail_slice, size - offset)};
    }

    const std::byte* input;
    std::byte* output;
    ElementType type;
    std::size_t size;
    std::size_t body_slice;
    std::size_t body_size;
    std::size_t tail_slice;
};

/// Removes the next batch from `rest`, which is not empty. A buffer above `batch_bytes` is a batch of its own.
std::span<const Vector> take_batch(std::span<const Vector>& rest, std::size_t ranks) noexcept {
    const std::size_t overhead = 4 * sizeof(double) * ranks;  // for weights, dot products and padding
    std::size_t count = 1;
    for (std::size_t bytes = rest.front().size + overhead; count < rest.size(); ++count) {
        bytes += rest[count].size + overhead;
        if (bytes > batch_bytes) break;
    }
    return std::exchange(rest, rest.subspan(count)).first(count);
}

/// A batch's tails, as one block for each rank.
class Staging {
public:
    /// Copies the tails in from the inputs.
    Staging(std::span<const Vector> batch, std::size_t ranks, BlockPool& pool) : batch_(batch), ranks_(ranks) {
        for (const Vector& item : batch) offsets_.push_back(offsets_.back() + item.tail_slice);
        memory_ = pool.take(ranks * offsets_.back());
        std::byte* at = memory_.data();
        for (std::size_t rank = 0; rank < ranks; ++rank) {
            for (const Vector& item : batch) {
                const Extent extent = item.tail_extent(rank);
                at = std::copy_n(item.input + extent.offset, extent.count, at);
                at = std::fill_n(at, item.tail_slice - extent.count, std::byte{0});
            }
        }
    }

    std::byte* data() const noexcept { return memory_.data(); }
    std::size_t block_size() const noexcept { return offsets_.back(); }

    Slices tail(std::size_t index) const noexcept {
        const Vector& item = batch_[index];
        return {data() + offsets_[index], block_size(), item.tail_slice / size_of(item.type), item.type};
    }

    void copy_to_outputs() const noexcept {
        const std::byte* at = data();
        for (std::size_t rank = 0; rank < ranks_; ++rank) {
            for (const Vector& item : batch_) {
                const Extent extent = item.tail_extent(rank);
                std::copy_n(std::exchange(at, at + item.tail_slice), extent.count, item.output + extent.offset);
            }
        }
    }

private:
    std::span<const Vector> batch_;
    std::size_t ranks_;
    std::vector<std::size_t> offsets_{0};  // of each tail in a block, and of its end
    BlockPool::Block memory_;
};

CollectiveArguments transpose_slices(const std::byte* from, std::byte* to, std::size_t slice_size,
                                     const Membership& membership) noexcept {
    return block_arguments(Collective::alltoall, {from, to}, {.each = slice_size}, membership);
}

CollectiveArguments gather_slices(std::byte* data, std::size_t slice_size, const Membership& membership) noexcept {
    const std::byte* own = data + static_cast<std::size_t>(membership.rank) * slice_size;
    return block_arguments(Collective::allgather, {own, data}, {.each = slice_size}, membership);
}

CollectiveArguments add_up(std::span<double> values, const Membership& membership) noexcept {
    return reducing(
        whole_arguments(Collective::allreduce, {values.data(), values.data(), sizeof(double)}, values.size()),
        {ElementType::float64, Op::sum, 1, 1, membership.size()});
}

/// How many elements of each slice to work on before a pause.
std::size_t piece_length(const Slices& slices, std::size_t ranks) noexcept {
    return std::max<std::size_t>(batch_bytes / ranks / size_of(slices.type), 1);
}

class Adasum final : public MultiStepOperation {
public:
    Adasum(std::vector<Vector> items, const Call& call, BlockPool& pool) noexcept
        : items_(std::move(items)), prescale_(call.prescale), postscale_(call.postscale), pool_(pool) {}

    Coroutine run(StepRunner& lane) override;

private:
    std::vector<Vector> items_;
    double prescale_;
    double postscale_;
    BlockPool& pool_;
};

Coroutine Adasum::run(StepRunner& lane) {
    const Membership& membership = lane.membership();
    const std::size_t ranks = membership.members.size();
    const auto rank = static_cast<std::size_t>(membership.rank);
    if (items_.empty()) co_await lane.run(barrier_arguments());

    for (std::span<const Vector> rest = items_; !rest.empty();) {
        const std::span<const Vector> batch = take_batch(rest, ranks);
        const Staging staging(batch, ranks, pool_);
        if (staging.block_size() > 0) {
            co_await lane.run(transpose_slices(staging.data(), staging.data(), staging.block_size(), membership));
        }
        for (const Vector& item : batch) {
            if (item.body_slice > 0)
                co_await lane.run(transpose_slices(item.input, item.output, item.body_slice, membership));
        }

        std::vector<AdasumTree> trees(batch.size(), AdasumTree(ranks, prescale_));
        while (trees.front().product_count() > 0) {
            const std::size_t each = trees.front().product_count();
            std::vector<double> products(batch.size() * each);
            for (std::size_t index = 0; index < batch.size(); ++index) {
                const std::span<double> own = std::span(products).subspan(index * each, each);
                const Slices body = batch[index].body();
                for (std::size_t first = 0; first < body.count; first += piece_length(body, ranks)) {
                    if (first > 0) co_await lane.pause();
                    trees[index].add_products(body.part(first, piece_length(body, ranks)), own);
                }
                trees[index].add_products(staging.tail(index), own);
            }
            co_await lane.run(add_up(products, membership));
            for (std::size_t index = 0; index < batch.size(); ++index) {
                trees[index].ascend(std::span(products).subspan(index * each, each));
            }
        }

        for (std::size_t index = 0; index < batch.size(); ++index) {
            const Slices body = batch[index].body();
            for (std::size_t first = 0; first < body.count; first += piece_length(body, ranks)) {
                if (first > 0) co_await lane.pause();
                trees[index].write_root(body.part(first, piece_length(body, ranks)), rank, postscale_);
            }
            if (body.count > 0) co_await lane.run(gather_slices(body.data, body.stride, membership));
            trees[index].write_root(staging.tail(index), rank, postscale_);
        }
        if (staging.block_size() > 0)
            co_await lane.run(gather_slices(staging.data(), staging.block_size(), membership));
        staging.copy_to_outputs();
    }
}

}  // namespace

std::unique_ptr<MultiStepOperation> adasum(const Call& call, std::span<const View> inputs,
                                           std::span<const View> outputs, const Membership& membership,
                                           BlockPool& pool) {
    if (!std::isfinite(call.prescale) || !std::isfinite(call.postscale)) {
        refuse("passed op adasum with prescale {} and postscale {}, but both must be finite", call.prescale,
               call.postscale);
    }
    std::vector<Vector> items;
    items.reserve(inputs.size());
    check_group(inputs, outputs, [&](const View& in, const View& out) {
        check_allreduce(in, out);
        if (!is_floating(in.type)) {
            refuse("passed op adasum for {} elements: it needs float16, bfloat16, float32 or float64",
                   name_of(in.type));
        }
        if (in.count > 0) items.emplace_back(in, out, membership.members.size());
    });
    return std::make_unique<Adasum>(std::move(items), call, pool);
}

}  // namespace tutti::detail
