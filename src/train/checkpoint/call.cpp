#include "train/checkpoint/call.hpp"

#include <tutti/offload.hpp>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

namespace {

using Fault = std::optional<std::pair<Errc, std::string>>;

/// A request's `step` and `overwrites`.
using CallArguments = std::pair<std::optional<std::int64_t>, bool>;

Fault fault_of(const std::function<void()>& work) {
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        return std::pair{error.code(), error.what()};
    } catch (const std::exception& error) {
        return std::pair{Errc::system, error.what()};
    }
}

Task<> vote(const CheckpointCall& call, Fault fault) {
    const std::vector<Fault> faults = co_await call.set.allgather_value(fault, {.name = "checkpoint"});
    std::vector<int> ranks;
    for (int rank = 0; rank < call.set.size(); ++rank) {
        if (faults[rank]) ranks.push_back(rank);
    }
    if (ranks.empty()) co_return;
    const auto& [code, reason] = *faults[ranks[0]];
    call.fail(code, fmt::format("on rank {}, {}", call.set.members()[ranks[0]], reason), ranks);
}

/// Finds what does not fit in a census. All members find the same.
struct TableCheck {
    const CheckpointCall& call;
    const TensorTable& table;

    int world_rank(int rank) const { return call.set.members()[rank]; }

    [[noreturn]] void differ(int one, std::string_view did, int other, std::string_view did_instead) const {
        call.fail(Errc::mismatch,
                  fmt::format("rank {} {}, but rank {} {}", world_rank(one), did, world_rank(other), did_instead),
                  {std::min(one, other), std::max(one, other)});
    }

    static std::string added(const Description& tensor) {
        std::string text =
            fmt::format("added {} as {}", quote(tensor.name), type_and_shape_text(tensor.type, tensor.shape));
        if (tensor.distribution == Distribution::shard) text += fmt::format(", a shard of {} rows", tensor.total_rows);
        return text;
    }

    void check_names(int having, int lacking) const {
        for (const Description& tensor : table[having]) {
            if (std::ranges::binary_search(table[lacking], tensor.name, {}, &Description::name)) continue;
            differ(having, "added " + quote(tensor.name), lacking, "did not");
        }
    }

    void check_forms(std::size_t index) const {
        const Description& first = table[0][index];
        for (int rank = 1; rank < call.set.size(); ++rank) {
            const Description& tensor = table[rank][index];
            const bool is_shard = tensor.distribution == Distribution::shard;
            bool fits = tensor.type == first.type && is_shard == (first.distribution == Distribution::shard);
            if (fits && is_shard) {
                fits = tensor.total_rows == first.total_rows &&
                       std::ranges::equal(std::span(tensor.shape).subspan(1), std::span(first.shape).subspan(1));
            }
            if (!fits) differ(0, added(first), rank, added(tensor));
        }
    }

    void check_sharers(std::size_t index) const {
        std::map<Sharers, std::vector<int>> by_sharers;
        for (int rank = 0; rank < call.set.size(); ++rank) {
            if (table[rank][index].distribution == Distribution::shared)
                by_sharers[table[rank][index].sharers].push_back(rank);
        }
        for (const auto& [sharers, ranks] : by_sharers) {
            const Description& first = table[ranks[0]][index];
            if (std::ssize(ranks) != sharers.count) {
                call.fail(Errc::mismatch,
                          fmt::format("rank {} shares {} within a set of {}, but only {} of them added it so",
                                      world_rank(ranks[0]), quote(first.name), sharers.count, ranks.size()),
                          ranks);
            }
            for (const int rank : ranks) {
                const Description& tensor = table[rank][index];
                if (tensor.shape != first.shape) differ(ranks[0], added(first), rank, added(tensor));
            }
        }
    }

    void check_rows(std::size_t index) const {
        const Description& first = table[0][index];
        std::size_t next_row = 0;
        int previous = 0;
        for (const int rank : ranks_by_row(table, index)) {
            const Description& shard = table[rank][index];
            if (shard.shape[0] == 0) continue;
            if (shard.first_row > next_row) break;
            if (shard.first_row < next_row) {
                differ(previous, fmt::format("has row {} of {}", shard.first_row, quote(first.name)), rank,
                       "has it too");
            }
            next_row += shard.shape[0];
            previous = rank;
        }
        if (next_row == first.total_rows) return;
        call.fail(Errc::mismatch, fmt::format("no member has row {} of {}", next_row, quote(first.name)), {});
    }

    static std::string called(const CallArguments& arguments) {
        const auto& [step, overwrites] = arguments;
        return step ? fmt::format("saves step {}{}", *step, overwrites ? " with overwrite" : "") : "loads";
    }

    void check_calls(const std::vector<CallArguments>& calls) const {
        for (int rank = 1; rank < call.set.size(); ++rank) {
            if (calls[rank] != calls[0]) differ(0, called(calls[0]), rank, called(calls[rank]));
        }
    }

    void check_tensors() const {
        for (int rank = 1; rank < call.set.size(); ++rank) {
            check_names(0, rank);
            check_names(rank, 0);
        }
        for (std::size_t index = 0; index < table[0].size(); ++index) {
            check_forms(index);
            check_sharers(index);
            if (table[0][index].distribution == Distribution::shard) check_rows(index);
        }
    }
};

}  // namespace

void CheckpointCall::fail(Errc code, const std::string& reason, std::vector<int> ranks) const {
    for (int& rank : ranks) rank = set.members()[rank];
    if (is_in_memory) throw Error(code, "cannot restore the state: " + reason, std::move(ranks));
    throw Error(code,
                fmt::format("cannot {} {}: {}", step ? "save a checkpoint in" : "load the checkpoint in",
                            quote(folder.native()), reason),
                std::move(ranks));
}

Task<TensorTable> gather_tensor_table(const CheckpointCall& call) {
    Fault fault = fault_of([&] { await_thread_streams(call.tensors); });
    if (call.folder.empty() && !call.is_in_memory) fault.emplace(Errc::invalid_argument, "the folder's name is empty");
    if (!call.fault.empty()) fault.emplace(Errc::invalid_argument, call.fault);
    co_await vote(call, fault);

    std::vector<Description> descriptions;
    for (const Tensor& tensor : call.tensors) descriptions.push_back(tensor.description);
    const CallArguments arguments(call.step, call.overwrites);
    const auto calls = co_await call.set.allgather_value(arguments, {.name = "checkpoint"});
    TensorTable table = co_await call.set.allgather_value(descriptions, {.name = "checkpoint"});
    const TableCheck comparison{call, table};
    comparison.check_calls(calls);
    comparison.check_tensors();
    co_return table;
}

Task<> offload_together(const CheckpointCall& call, std::function<void()> work) {
    const Fault fault = co_await offload(fault_of, std::cref(work));
    co_await vote(call, fault);
}

std::vector<int> ranks_by_row(const TensorTable& table, std::size_t index) {
    std::vector<int> ranks(table.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{table[rank][index].first_row, rank}; });
    return ranks;
}

}  // namespace tutti::detail::checkpoint
