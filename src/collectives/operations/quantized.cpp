// An allreduce that crosses hosts as the codes of a `Quantizer`, in two direct exchanges.
//
// The buffer's blocks stand in *rows*, with a *column* for each host, so block b is in column b mod the number of
// hosts. The last row is padded with zeros. A *segment* is a run of rows, and each host shares a segment's rows among
// its members. For its rows, a member does this:
//
//  1. It adds up the floats of its host's members, in rank order.
//  2. It sends the code of each column to the host of that column, and adds up its own column in host order.
//  3. It sends the code of that total to all other hosts.
//  4. It passes all the totals' codes on to its host's members, and each member decodes the whole segment.
//
// Several segments are under way at once, so that the arithmetic of one overlaps the messages of the others. The result
// depends neither on their size nor on their number.
#include "collectives/operations/families.hpp"

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "collectives/engine/executor.hpp"
#include "collectives/kernels/quantizer.hpp"
#include "collectives/operations/checks.hpp"
#include "collectives/operations/exchange.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t block_length = Quantizer::block_length;

/// A message of so many blocks is worth its frames, and short enough for a slow link to pipeline.
constexpr std::size_t blocks_in_a_message = 240;

/// Bounds what is read between two pauses.
constexpr std::size_t most_blocks_in_a_segment = 4096;

/// For all the segments that are under way.
constexpr std::size_t quantized_scratch_bytes = 8 << 20;

/// The part of `values` from `first` on that exists, up to `count` elements.
std::span<float> clipped(std::span<float> values, std::size_t first, std::size_t count) noexcept {
    first = std::min(first, values.size());
    return values.subspan(first, std::min(count, values.size() - first));
}

/// What the segments of a call share.
struct QuantizedCall {
    QuantizedCall(const Call& call, const Membership& membership)
        : data(floats_of(call.output)),
          residual(call.more->residual != nullptr ? floats_of(*call.more->residual) : std::span<float>()),
          quantizer(call.more->bits),
          sum(ElementType::float32, Op::sum, 1, 1, membership.size()),
          op(call.op),
          divisor(static_cast<float>(op == Op::average ? membership.size() : 1)),
          hosts(membership.groups()),
          host(static_cast<std::size_t>(membership.hosts[membership.rank])),
          local_rank(membership.local_ranks[membership.rank]),
          row_length(hosts.size() * block_length),
          rows(std::max<std::size_t>((data.size() + row_length - 1) / row_length, 1)) {  // for the signature, if empty
        const std::size_t most_neighbours = std::ranges::max(hosts, {}, &std::vector<int>::size).size();
        segment_rows = std::clamp<std::size_t>(most_blocks_in_a_segment / hosts.size(), 1,
                                               std::min(rows, blocks_in_a_message * most_neighbours));
    }

    static std::span<float> floats_of(const View& buffer) noexcept {
        return {static_cast<float*>(const_cast<void*>(buffer.data)), buffer.count};
    }

    const std::vector<int>& neighbours() const noexcept { return hosts[host]; }
    std::size_t segment_count() const noexcept { return (rows + segment_rows - 1) / segment_rows; }

    void add(float* to, const float* one, const float* other, std::size_t count) const noexcept {
        sum.combine_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(one),
                          reinterpret_cast<const std::byte*>(other), count * sizeof(float));
    }

    /// Moves so much of the residual into the data.
    void feed_back(std::size_t first, std::size_t count) const noexcept {
        const std::span<float> errors = clipped(residual, first, count);
        if (errors.empty()) return;
        add(&data[first], &data[first], errors.data(), errors.size());
        std::ranges::fill(errors, 0.0F);
    }

    std::span<float> data;
    std::span<float> residual;  ///< Empty without error feedback.
    Quantizer quantizer;
    Reduction sum;
    Op op;
    float divisor;
    std::vector<std::vector<int>> hosts;  ///< The members on each.
    std::size_t host;
    int local_rank;
    std::size_t row_length;
    std::size_t rows;
    std::size_t segment_rows = 0;
};

/// Takes one segment after another through the four phases. Its rows count from the segment's first.
class QuantizedRun {
public:
    QuantizedRun(const QuantizedCall& call, StepRunner& lane)
        : call_(call),
          code_bytes_(call.quantizer.code_bytes()),
          most_own_rows_(Blocks::even(call.segment_rows, neighbour_count()).count(0)),
          codes_(lane.engine().pool().take(call.segment_rows * call.hosts.size() * code_bytes_)),
          addends_(lane.engine().pool().take(most_own_rows_ * call.hosts.size() * code_bytes_)),
          floats_(lane.engine().pool().take((call.neighbours().size() - 1) * most_own_rows_ * call.row_length *
                                            sizeof(float))),
          exchange_(lane, 2 * lane.membership().members.size()) {}

    void list_peers(std::vector<int>& peers) const { exchange_.list_peers(peers); }

    void start(std::size_t first_segment, std::size_t stride) {
        work_ = run(first_segment, stride);
        work_.start();
    }

    const Coroutine& work() const noexcept { return work_; }

private:
    enum class Direction : std::uint8_t { to_sum, from_sum };

    Coroutine run(std::size_t first_segment, std::size_t stride) {
        for (segment_ = first_segment; segment_ < call_.segment_count(); segment_ += stride) {
            co_await exchange_;
            first_row_ = segment_ * call_.segment_rows;
            rows_ = std::min(call_.segment_rows, call_.rows - first_row_);
            call_.feed_back(first_row_ * call_.row_length, rows_ * call_.row_length);
            if (neighbour_count() > 1) {
                exchange_floats();
                co_await exchange_;
                add_floats();
            }
            encode_other_columns();
            exchange_columns(Direction::to_sum);
            co_await exchange_;
            encode_totals();
            exchange_columns(Direction::from_sum);
            co_await exchange_;
            if (neighbour_count() > 1) {
                exchange_totals();
                co_await exchange_;
            }
            decode_totals();
        }
    }

    // Where things are.

    int neighbour_count() const noexcept { return static_cast<int>(call_.neighbours().size()); }

    Extent rows_of_member(std::size_t host, int local_rank) const noexcept {
        const Blocks shares = Blocks::even(rows_, static_cast<int>(call_.hosts[host].size()));
        return {shares.offset(local_rank), shares.count(local_rank)};
    }

    Extent own_rows() const noexcept { return rows_of_member(call_.host, call_.local_rank); }

    std::span<float> floats_in(Extent rows) const noexcept {
        return clipped(call_.data, (first_row_ + rows.offset) * call_.row_length, rows.count * call_.row_length);
    }

    std::span<float> block_in(std::span<float> buffer, std::size_t row, std::size_t column) const noexcept {
        return clipped(buffer, (first_row_ + row) * call_.row_length + column * block_length, block_length);
    }

    /// The codes of a member's `share` of the rows lie together, one column after another.
    std::byte* code_of(Extent share, std::size_t row, std::size_t column) const noexcept {
        const std::size_t before = share.offset * call_.hosts.size() + column * share.count + (row - share.offset);
        return codes_.data() + before * code_bytes_;
    }

    /// What `host` adds to this host's column, in the own row with this `index`.
    std::byte* addend_of(std::size_t host, std::size_t index) const noexcept {
        return addends_.data() + (host * most_own_rows_ + index) * code_bytes_;
    }

    /// What a neighbour adds to the own rows.
    float* floats_from(int neighbour) const noexcept {
        if (neighbour == call_.local_rank) return floats_in(own_rows()).data();
        const auto index = static_cast<std::size_t>(neighbour < call_.local_rank ? neighbour : neighbour - 1);
        return reinterpret_cast<float*>(floats_.data()) + index * most_own_rows_ * call_.row_length;
    }

    Exchange::Address address_of(int peer, Direction direction) const noexcept {
        return {peer, 2 * segment_ + static_cast<std::size_t>(direction), segment_};
    }

    // The messages. Neighbours exchange even empty ones, so that a member without rows compares its signature.

    void exchange_floats() {
        const std::size_t count = floats_in(own_rows()).size();
        for (int distance = 1; distance < neighbour_count(); ++distance) {
            const int other = (call_.local_rank + distance) % neighbour_count();
            const Exchange::Address address = address_of(call_.neighbours()[other], Direction::to_sum);
            exchange_.send(address, std::as_bytes(floats_in(rows_of_member(call_.host, other))));
            exchange_.receive(address, std::as_writable_bytes(std::span(floats_from(other), count)));
        }
    }

    /// With each member of another host that has some of the own rows.
    void exchange_columns(Direction direction) {
        const Extent own = own_rows();
        for (std::size_t distance = 1; distance < call_.hosts.size(); ++distance) {
            const std::size_t host = (call_.host + distance) % call_.hosts.size();
            for (int member = 0; member < std::ssize(call_.hosts[host]); ++member) {
                const Extent theirs = rows_of_member(host, member);
                const std::size_t first = std::max(own.offset, theirs.offset);
                const std::size_t end = std::min(own.offset + own.count, theirs.offset + theirs.count);
                if (first >= end) continue;
                const std::size_t bytes = (end - first) * code_bytes_;
                const Exchange::Address address = address_of(call_.hosts[host][member], direction);
                const bool has_totals = direction == Direction::from_sum;
                exchange_.send(address, {code_of(own, first, has_totals ? call_.host : host), bytes});
                exchange_.receive(
                    address, {has_totals ? code_of(own, first, host) : addend_of(host, first - own.offset), bytes});
            }
        }
    }

    void exchange_totals() {
        const auto codes_of = [&](int neighbour) {
            const Extent share = rows_of_member(call_.host, neighbour);
            return std::span(code_of(share, share.offset, 0), share.count * call_.hosts.size() * code_bytes_);
        };
        for (int distance = 1; distance < neighbour_count(); ++distance) {
            const int other = (call_.local_rank + distance) % neighbour_count();
            const Exchange::Address address = address_of(call_.neighbours()[other], Direction::from_sum);
            exchange_.send(address, codes_of(call_.local_rank));
            exchange_.receive(address, codes_of(other));
        }
    }

    // The arithmetic.

    void add_floats() const noexcept {
        const std::span<float> own = floats_in(own_rows());
        for (int neighbour = 1; neighbour < neighbour_count(); ++neighbour) {
            call_.add(neighbour + 1 < neighbour_count() ? floats_from(0) : own.data(), floats_from(0),
                      floats_from(neighbour), own.size());
        }
    }

    void encode_other_columns() const noexcept {
        const Extent own = own_rows();
        for (std::size_t row = own.offset; row < own.offset + own.count; ++row) {
            for (std::size_t column = 0; column < call_.hosts.size(); ++column) {
                if (column == call_.host) continue;
                call_.quantizer.encode(block_in(call_.data, row, column), 1, code_of(own, row, column),
                                       block_in(call_.residual, row, column));
            }
        }
    }

    void encode_totals() const noexcept {
        const Extent own = own_rows();
        for (std::size_t row = own.offset; row < own.offset + own.count; ++row) {
            const std::span<const float> values = block_in(call_.data, row, call_.host);
            Quantizer::Block total{};
            for (std::size_t host = 0; host < call_.hosts.size(); ++host) {
                if (host == call_.host) {
                    call_.add(total.data(), total.data(), values.data(), values.size());
                } else {
                    call_.quantizer.add(addend_of(host, row - own.offset), total);
                }
            }
            call_.quantizer.encode(std::span(total).first(values.size()), call_.divisor, code_of(own, row, call_.host),
                                   block_in(call_.residual, row, call_.host));
        }
    }

    void decode_totals() const noexcept {
        for (int neighbour = 0; neighbour < neighbour_count(); ++neighbour) {
            const Extent share = rows_of_member(call_.host, neighbour);
            for (std::size_t row = share.offset; row < share.offset + share.count; ++row) {
                for (std::size_t column = 0; column < call_.hosts.size(); ++column)
                    call_.quantizer.decode(code_of(share, row, column), block_in(call_.data, row, column));
            }
        }
    }

    const QuantizedCall& call_;
    std::size_t code_bytes_;
    std::size_t most_own_rows_;
    BlockPool::Block codes_;    // of the whole segment: first of this host's sums, and then of the totals
    BlockPool::Block addends_;  // the other hosts' codes for the own rows of this host's column
    BlockPool::Block floats_;   // the neighbours' values for the own rows
    Exchange exchange_;         // is destroyed before the memory that it uses
    std::size_t segment_ = 0;
    std::size_t first_row_ = 0;
    std::size_t rows_ = 0;
    Coroutine work_;
};

class QuantizedAllreduce final : public MultiStepOperation {
public:
    QuantizedAllreduce(const Call& call, const Membership& membership) : call_(call, membership) {}

    Coroutine run(StepRunner& lane) override { return call_.hosts.size() > 1 ? run_segments(lane) : run_exactly(lane); }

    void list_peers(std::vector<int>& peers) const override {
        if (const auto runs = runs_.lock()) {
            for (const QuantizedRun& run : *runs) run.list_peers(peers);
        }
    }

private:
    Coroutine run_exactly(StepRunner& lane) const {
        constexpr std::size_t piece = most_blocks_in_a_segment * block_length;
        for (std::size_t first = 0; first < call_.residual.size(); first += piece) {
            if (first > 0) co_await lane.pause();
            call_.feed_back(first, piece);
        }
        float* const data = call_.data.data();
        const CollectiveArguments arguments =
            reducing(whole_arguments(Collective::allreduce, {data, data, sizeof(float)}, call_.data.size()),
                     {ElementType::float32, call_.op, 1, 1, lane.membership().size()});
        co_await lane.run(arguments);
    }

    /// Members need not agree on the number of runs: the lowest segment that is unfinished is under way on all of them.
    Coroutine run_segments(StepRunner& lane) {
        const auto runs = std::make_shared<std::list<QuantizedRun>>();
        runs_ = runs;
        const BlockPool& pool = lane.engine().pool();
        const std::size_t limit =
            std::min(pool.used_bytes() + lane.membership().for_one_lane(quantized_scratch_bytes), rank_scratch_bytes);
        while (runs->size() < call_.segment_count() && (runs->size() < 2 || pool.used_bytes() < limit))
            runs->emplace_back(call_, lane);
        for (std::size_t segment = 0; QuantizedRun & run : *runs) {
            run.start(segment++, runs->size());
            co_await lane.pause();
        }
        for (const QuantizedRun& run : *runs) co_await run.work();
    }

    QuantizedCall call_;
    std::weak_ptr<const std::list<QuantizedRun>> runs_;  // the coroutine owns them, so that they end with it
};

void check_floats(const View& buffer, std::string_view role) {
    if (buffer.on_device) refuse("passed a device buffer, but allreduce_quantized takes only host buffers");
    check_buffer(buffer, role);
    if (buffer.type != ElementType::float32)
        refuse("passed {} elements, but allreduce_quantized takes only float32", name_of(buffer.type));
    if (reinterpret_cast<std::uintptr_t>(buffer.data) % alignof(float) != 0)
        refuse("passed an {} that is not aligned for float32", role);
}

}  // namespace

std::unique_ptr<MultiStepOperation> quantized(const Call& call, const Membership& membership) {
    if (call.more->bits != 8 && call.more->bits != 4) refuse("passed bits {}, which must be 8 or 4", call.more->bits);
    if (call.op != Op::sum && call.op != Op::average)
        refuse("passed op {}, but allreduce_quantized takes only sum and average", name_of(call.op));
    check_floats(call.input, "input");
    if (const View* const residual = call.more->residual) {
        check_floats(*residual, "error feedback residual");
        if (residual->count != call.input.count)
            refuse("passed a residual of {} elements beside data of {}", residual->count, call.input.count);
        if (addresses_of(*residual).overlaps(addresses_of(call.input)))
            refuse("passed a residual that overlaps the data");
    }
    return std::make_unique<QuantizedAllreduce>(call, membership);
}

}  // namespace tutti::detail
