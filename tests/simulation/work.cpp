#include "work.hpp"

#include <array>
#include <bit>
#include <optional>

#include "collectives/engine/layout.hpp"
#include "collectives/kernels/quantizer.hpp"
#include "collectives/operations/kinds.hpp"

namespace tutti::detail::simulation {

namespace {

/// The kind of each buffer of a group, and otherwise `kind`.
Kind plain_kind(Kind kind) {
    if (kind == Kind::allreduce_grouped) return Kind::allreduce;
    if (kind == Kind::allgather_grouped) return Kind::allgather;
    return kind == Kind::reduce_scatter_grouped ? Kind::reduce_scatter : kind;
}

bool is_ragged(Kind kind) { return kind >= Kind::allgather_ragged && kind <= Kind::scatter_ragged_into; }

bool has_root(Kind kind) {
    using enum Collective;
    const Collective collective = traits_of(kind).collective;
    return collective == broadcast || collective == reduce || collective == gather || collective == scatter;
}

/// Whether a member's input has a part for each member.
bool is_dealt(Kind kind) {
    const Collective collective = traits_of(kind).collective;
    return collective == Collective::scatter || collective == Collective::alltoall ||
           kind == Kind::reduce_scatter_ragged;
}

bool has_combine(const Action& action) {
    const KindTraits traits = traits_of(action.kind);
    return action.combines && is_reduction(traits.collective) && traits.family != Family::grouped &&
           action.kind != Kind::allreduce_value && action.kind != Kind::allreduce_quantized;
}

/// The element of a combine: the function a x + b, and a sum. It straddles frames.
using Triple = std::array<std::uint32_t, 3>;

Triple compose(const Triple& first, const Triple& second) {
    return {first[0] * second[0], first[1] * second[0] + second[1], first[2] + second[2]};
}

std::size_t words_in_element(const Action& action) { return has_combine(action) ? 3 : 1; }

std::uint32_t datum(const Action& action, int rank, std::size_t index) {
    return static_cast<std::uint32_t>(mix(mix(action.salt, rank), index));
}

void append_data(Words& words, const Action& action, int rank, std::size_t first, std::size_t count) {
    const std::size_t unit = words_in_element(action);
    for (std::size_t index = first * unit; index < (first + count) * unit; ++index)
        words.push_back(datum(action, rank, index));
}

/// How many elements go from one member to another.
std::size_t part_size(const Action& action, int from, int to) {
    if (!is_ragged(action.kind) && action.kind != Kind::allreduce_value) return action.count;
    if (action.kind == Kind::reduce_scatter_ragged) from = 0;
    return mix(mix(action.shape, from), is_dealt(action.kind) ? to : 0) % (action.count + 1);
}

std::size_t part_offset(const Action& action, int from, int to) {
    std::size_t offset = 0;
    for (int earlier = 0; earlier < to; ++earlier) offset += part_size(action, from, earlier);
    return offset;
}

/// A member's part of a `reduce_scatter`.
Extent share_of(const Action& action, int rank, int size) {
    if (is_ragged(action.kind)) return {part_offset(action, 0, rank), part_size(action, 0, rank)};
    const std::size_t each = action.count / size;
    const std::size_t extra = action.count % size;
    const std::size_t me = rank;
    return {me * each + std::min(me, extra), each + (me < extra ? 1 : 0)};
}

/// Floats that 8 bits hold exactly. Each block has one member that adds more than zeros. Without a `rank`, their sum.
Words quantized_data(const Action& action, int size, std::optional<int> rank = std::nullopt) {
    Words words(action.count);
    for (std::size_t index = 0; index < words.size(); ++index) {
        const auto giver = static_cast<int>(mix(action.salt, index / Quantizer::block_length) % size);
        const std::uint32_t level = index % Quantizer::block_length == 0 ? 127 : datum(action, giver, index) % 128;
        if (rank.value_or(giver) == giver) words[index] = std::bit_cast<std::uint32_t>(static_cast<float>(level));
    }
    return words;
}

Words input_of(const Action& action, Kind kind, int rank, int size) {
    const bool is_rooted =
        kind == Kind::broadcast || kind == Kind::broadcast_value || traits_of(kind).collective == Collective::scatter;
    if (kind == Kind::barrier || is_receive(kind) || (is_rooted && rank != action.root)) return {};
    if (kind == Kind::allreduce_quantized) return quantized_data(action, size, rank);
    Words input;
    append_data(input, action, rank, 0, part_offset(action, rank, is_dealt(kind) ? size : 1));
    return input;
}

/// Of the ranks below `end`. Of none it is zeros, which are the identity of both ops, and what an output begins with.
Words reduction_of(const Action& action, int end, Extent extent) {
    Words result(extent.count * words_in_element(action));
    for (int rank = 0; rank < end; ++rank) {
        Words next;
        append_data(next, action, rank, extent.offset, extent.count);
        for (std::size_t at = 0; rank > 0 && at < next.size(); at += words_in_element(action)) {
            if (has_combine(action)) {
                const auto triple = [&](const Words& words) { return Triple{words[at], words[at + 1], words[at + 2]}; };
                std::ranges::copy(compose(triple(result), triple(next)), &next[at]);
            } else {
                next[at] = action.op == Op::sum ? result[at] + next[at] : std::max(result[at], next[at]);
            }
        }
        result = std::move(next);
    }
    return result;
}

Words result_of(const Action& action, Kind kind, int rank, int size) {
    Words result;
    if ((kind == Kind::reduce || traits_of(kind).collective == Collective::gather) && rank != action.root)
        return result;
    switch (kind) {
    case Kind::barrier:
    case Kind::send:
    case Kind::send_value: break;
    case Kind::allreduce:
    case Kind::reduce: return reduction_of(action, size, {0, action.count});
    case Kind::allreduce_quantized: return quantized_data(action, size);
    case Kind::scan: return reduction_of(action, rank + 1, {0, action.count});
    case Kind::exclusive_scan: return reduction_of(action, rank, {0, action.count});
    case Kind::reduce_scatter:
    case Kind::reduce_scatter_ragged: return reduction_of(action, size, share_of(action, rank, size));
    case Kind::broadcast:
    case Kind::broadcast_value:
    case Kind::receive:
    case Kind::receive_up_to:
    case Kind::receive_value: append_data(result, action, action.root, 0, action.count); break;
    case Kind::scatter:
    case Kind::scatter_ragged:
    case Kind::scatter_ragged_into:
        append_data(result, action, action.root, part_offset(action, action.root, rank),
                    part_size(action, action.root, rank));
        break;
    default:  // the combine of an `allreduce_value` joins the values, so it too gathers
        for (int from = 0; from < size; ++from)
            append_data(result, action, from, is_dealt(kind) ? part_offset(action, from, rank) : 0,
                        part_size(action, from, rank));
    }
    return result;
}

View view_of_words(const Words& words, std::size_t unit = 1) {
    return {words.data(), words.size() / unit, unit * sizeof poison,
            unit == 1 ? ElementType::uint32 : ElementType::opaque};
}

}  // namespace

Work::Work(const Action& action, Kind kind, int rank, int size, std::chrono::milliseconds timeout)
    : call_(kind, Options{action.name, timeout}, std::source_location::current()) {
    const Kind plain = plain_kind(kind);
    if (has_combine(action)) {
        combine_ = hold_combine<Triple>(compose);
        more_.combine = &combine_;
        call_.more = &more_;
    } else if (is_reduction(traits_of(kind).collective) && kind != Kind::allreduce_value) {
        call_.op = action.op;
    }
    if (plain != kind) {
        Random random(action.shape);
        for (int buffers = random.between(1, 4); buffers > 0; --buffers) {
            Action part = action;
            part.count = random.below(static_cast<int>(action.count) + 1);
            part.salt += buffers;
            add_buffers(part, plain, rank, size);
        }
        more_ = {.inputs = inputs_, .outputs = outputs_};
        call_.more = &more_;
        return;
    }

    add_buffers(action, kind, rank, size);
    if (is_message(kind)) {
        describe_message(action);
        return;
    }
    if (kind != Kind::barrier) {
        call_.input = inputs_.front();
        call_.output = outputs_.front();
    }
    if (has_root(kind)) call_.root = action.root;
    if (kind >= Kind::reduce_scatter && kind <= Kind::alltoall && mix(action.shape, rank) % 3 == 0)
        divide_into_parts(action, size);
    if (kind < Kind::send || kind == Kind::scan || kind == Kind::exclusive_scan) return;

    call_.more = &more_;
    if (kind == Kind::allreduce_quantized) {
        call_.op = Op::sum;
        call_.input.type = call_.output.type = ElementType::float32;
        more_.bits = 8;
    } else if (is_ragged(kind)) {
        describe_ragged(action, rank, size);
    } else {
        call_.input = {call_.input.data, call_.input.count * sizeof poison};
        counts_ = {buffers_.front().expected.size() * sizeof poison};
        more_.value_type = "words";
        more_.sink = this;
        if (kind == Kind::allreduce_value) describe_value_reduction();
    }
    if (more_.sink == nullptr) return;
    call_.output = {};
    buffers_.front().output.clear();
}

void Work::describe_ragged(const Action& action, int rank, int size) {
    const Kind kind = call_.kind;
    const Collective collective = traits_of(kind).collective;
    for (int other = 0; other < size; ++other) {
        counts_.push_back(collective != Collective::scatter || other == action.root ? part_size(action, other, rank)
                                                                                    : 0);
        splits_.push_back(part_size(action, rank, other));
    }
    if (collective == Collective::alltoall) more_.splits = splits_;
    if (!has_root(kind) || rank == action.root)
        more_.counts =
            collective == Collective::scatter || collective == Collective::reduce_scatter ? splits_ : counts_;
    if (kind == Kind::allgather_ragged || kind == Kind::alltoall_ragged || kind == Kind::gather_ragged ||
        kind == Kind::scatter_ragged)
        more_.sink = this;
}

void Work::describe_value_reduction() {
    combine_ = hold_combine<EncodedValue>([](const EncodedValue& first, const EncodedValue& second) {
        EncodedValue joined = first;
        joined.bytes.insert(joined.bytes.end(), second.bytes.begin(), second.bytes.end());
        return joined;
    });
    more_.combine = &combine_;
}

void Work::divide_into_parts(const Action& action, int size) {
    const Kind kind = call_.kind;
    const auto divide = [&](View& whole, std::vector<View>& parts) {
        for (int rank = 0; rank < size; ++rank) {
            const Extent part = kind == Kind::reduce_scatter ? share_of(action, rank, size)
                                                             : Extent{rank * (whole.count / size), whole.count / size};
            parts.push_back({static_cast<const std::byte*>(whole.data) + part.offset * whole.element_size, part.count,
                             whole.element_size, whole.type});
        }
        whole = parts.front();
        return std::span<const View>(parts);
    };
    if (kind != Kind::allgather && kind != Kind::gather) more_.input_parts = divide(call_.input, input_parts_);
    if (kind != Kind::reduce_scatter && kind != Kind::scatter) more_.output_parts = divide(call_.output, output_parts_);
    call_.more = &more_;
}

void Work::describe_message(const Action& action) {
    const Kind kind = call_.kind;
    Buffers& buffers = buffers_.front();
    call_.tag = action.tag;
    call_.root = action.receiver;
    if (is_receive(kind)) call_.root = action.from_any ? any_rank : action.root;
    if (kind != Kind::send && kind != Kind::receive) call_.more = &more_;
    if (kind == Kind::send_value || kind == Kind::receive_value) more_.value_type = "words";
    if (kind == Kind::send) call_.input = inputs_.front();
    if (kind == Kind::send_value) call_.input = {buffers.input.data(), action.count * sizeof poison};
    if (kind == Kind::receive_up_to) {
        buffers.expected.resize(action.count + action.shape % 3);
        buffers.output.resize(buffers.expected.size());
        more_.receipt = &receipt_;
        expected_receipt_ = {action.root, action.count};
    }
    if (kind == Kind::receive || kind == Kind::receive_up_to) call_.output = view_of_words(buffers.output);
    if (kind == Kind::receive_value) {
        counts_ = {action.count * sizeof poison};
        buffers.output.clear();
        more_.sink = this;
    }
}

void Work::add_buffers(const Action& action, Kind kind, int rank, int size) {
    Buffers& buffers = buffers_.emplace_back();
    buffers.input = input_of(action, kind, rank, size);
    buffers.expected = result_of(action, kind, rank, size);
    const bool in_place =
        kind == Kind::broadcast || kind == Kind::allreduce_quantized ||
        (action.in_place && (kind == Kind::allreduce || kind == Kind::alltoall || kind == Kind::scan));
    if (in_place) buffers.output = std::exchange(buffers.input, {});
    buffers.output.resize(buffers.expected.size());
    buffers.original = buffers.input;
    inputs_.push_back(view_of_words(in_place ? buffers.output : buffers.input, words_in_element(action)));
    outputs_.push_back(view_of_words(buffers.output, words_in_element(action)));
}

void* Work::make_room(std::span<const std::size_t> counts, std::size_t bytes) {
    has_right_counts_ = std::ranges::equal(counts, counts_);
    buffers_.front().output.assign((bytes + sizeof poison - 1) / sizeof poison, 0);
    return buffers_.front().output.data();
}

bool Work::is_right() const {
    return has_right_counts_ && receipt_.received.from == expected_receipt_.from &&
           receipt_.received.count == expected_receipt_.count &&
           std::ranges::all_of(buffers_, [](const Buffers& one) { return one.output == one.expected; });
}

bool Work::has_kept_its_input() const {
    return std::ranges::all_of(buffers_, [](const Buffers& one) { return one.input == one.original; });
}

void Work::retire() {
    for (Buffers& one : buffers_) {
        std::ranges::fill(one.input, poison);
        std::ranges::fill(one.output, poison);
        one.expected = one.original = Words();
    }
}

bool Work::is_untouched() const {
    const auto is_poison = [](std::uint32_t word) { return word == poison; };
    return std::ranges::all_of(buffers_, [&](const Buffers& one) {
        return std::ranges::all_of(one.input, is_poison) && std::ranges::all_of(one.output, is_poison);
    });
}

}  // namespace tutti::detail::simulation
