#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/held_combine.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/message.hpp>
#include <tutti/options.hpp>
#include <tutti/where.hpp>

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tutti::detail {

enum class Kind : std::uint8_t {
    barrier,
    broadcast,
    allreduce,
    reduce,
    reduce_scatter,
    allgather,
    gather,
    scatter,
    alltoall,
    send,
    send_value,
    receive,
    receive_up_to,
    receive_value,
    allgather_ragged,
    alltoall_ragged,
    allgather_ragged_into,
    alltoall_ragged_into,
    reduce_scatter_ragged,
    gather_ragged,
    gather_ragged_into,
    scatter_ragged,
    scatter_ragged_into,
    scan,
    exclusive_scan,
    allreduce_grouped,
    allgather_grouped,
    reduce_scatter_grouped,
    allreduce_quantized,
    allreduce_value,
    broadcast_value,
    allgather_value,
    all,
    any,
    split,
    shrink,
    admit,
    connect,
    launch_graph,
};

/// Where a call's buffers are, as far as the members must agree on that.
enum class Residence : std::uint8_t { host, device, device_lists, graph, graph_lists };

/// Takes an output whose size the operation finds out. It outlives the operation.
class Sink {
public:
    /// Returns room for `bytes`. `counts` has the rows from each sender. Any thread may call it.
    virtual void* make_room(std::span<const std::size_t> counts, std::size_t bytes) = 0;

protected:
    ~Sink() = default;
};

/// Where a receive reports what it has got. It outlives the operation.
struct Receipt {
    Received received{};
    int sender = -1;  ///< The world rank of `received.from`.
};

/// An element of the combine of `Kind::allreduce_value`.
struct EncodedValue {
    std::vector<std::byte> bytes{};
    int sender = -1;  ///< The world rank that encoded it.
};

/// The arguments of any operation, with their types erased. It lives only as long as the call.
struct Call {
    template <class AnyOptions>
    Call(Kind what, const AnyOptions& options, const Where& place, View in = {}, View out = {}) noexcept
        : kind(what), name(options.name), timeout(options.timeout), where(place), input(in), output(out) {
        if constexpr (requires { options.root; }) root = options.root;
        if constexpr (requires { options.tag; }) tag = options.tag;
        if constexpr (requires { options.op; }) op = options.op;
        if constexpr (requires { options.prescale; }) {
            prescale = options.prescale;
            postscale = options.postscale;
        }
    }

    /// What few operations have.
    struct More {
        std::span<const std::size_t> splits{};  ///< Rows for each rank.
        std::span<const std::size_t> counts{};  ///< Rows from each rank.
        std::span<const View> inputs{};
        std::span<const View> outputs{};
        Sink* sink = nullptr;
        std::string_view value_type{};
        Receipt* receipt = nullptr;
        const HeldCombine* combine = nullptr;  ///< Takes the place of the op.
        int bits = 0;                          ///< Of a quantized allreduce.
        const View* residual = nullptr;        ///< The same. It is read and written.

        /// A buffer for each rank. The call's `input` or `output` is then the first of them, if there is one.
        std::optional<std::span<const View>> input_parts{};
        std::optional<std::span<const View>> output_parts{};
    };

    Kind kind;
    Op op = Op::sum;
    Residence residence = Residence::host;  ///< The library sets it.
    int root = 0;                           ///< Or the peer of a send or a receive.
    int tag = 0;
    double prescale = 1;
    double postscale = 1;
    std::string_view name;
    std::chrono::milliseconds timeout;
    Where where;
    View input;
    View output;  ///< Came from an `Output`, so it is writable.
    const More* more = nullptr;
};

template <class R>
concept Sizes = std::ranges::input_range<R> && std::integral<std::ranges::range_value_t<R>>;

template <Sizes R>
std::vector<std::size_t> copy_sizes(R& sizes) {
    std::vector<std::size_t> copy;
    if constexpr (std::ranges::sized_range<R&>) copy.reserve(std::ranges::size(sizes));
    for (const auto size : sizes) copy.push_back(static_cast<std::size_t>(size));
    return copy;
}

/// The list itself if it holds `size_t`, and otherwise a copy.
template <Sizes R>
auto sizes_of(R& sizes) {
    if constexpr (std::convertible_to<R&, std::span<const std::size_t>>) {
        return std::span<const std::size_t>(sizes);
    } else {
        return copy_sizes(sizes);
    }
}

/// The views of a group's buffers.
template <class G>
class GroupViews {
public:
    explicit GroupViews(G& group) {
        if constexpr (std::ranges::sized_range<G&>) views_.reserve(std::ranges::size(group));
        for (auto&& buffer : group) {
            const auto held = view_of(buffer);
            View& view = views_.emplace_back(held);
            // The buffer may be a temporary.
            if (view.shape != nullptr) view.shape = &shapes_.emplace_front(*view.shape);
            if (view.guard != nullptr) view.guard = &guards_.emplace_front(*view.guard);
        }
    }

    std::span<const View> get() const noexcept { return {views_.data(), views_.size()}; }
    View first() const noexcept { return views_.empty() ? View{} : views_.front(); }

private:
    std::vector<View> views_;
    std::forward_list<Shape> shapes_;
    std::forward_list<WriteGuard> guards_;
};

}  // namespace tutti::detail
