#include "train/checkpoint/agreement.hpp"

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

Task<> vote(const Request& request, Fault fault) {
    const std::vector<Fault> faults = co_await request.set.allgather_value(fault, {.name = "checkpoint"});
    std::vector<int> ranks;
    for (int rank = 0; rank < request.set.size(); ++rank) {
        if (faults[rank]) ranks.push_back(rank);
    }
    if (ranks.empty()) co_return;
    const auto& [code, reason] = *faults[ranks[0]];
    request.fail(code, fmt::format("on rank {}, {}", request.set.members()[ranks[0]], reason), ranks);
}

/// Finds what does not fit in a census. All members find the same.
struct Comparison {
    const Request& request;
    const Census& census;

    int world_rank(int rank) const { return request.set.members()[rank]; }

    [[noreturn]] void differ(int one, std::string_view did, int other, std::string_view did_instead) const {
        request.fail(Errc::mismatch,
                     fmt::format("rank {} {}, but rank {} {}", world_rank(one), did, world_rank(other), did_instead),
                     {std::min(one, other), std::max(one, other)});
    }

    static std::string added(const Description& tensor) {
        std::string text = fmt::format("added {} as {}", quote(tensor.name), form_text(tensor.type, tensor.shape));
        if (tensor.holding == Holding::shard) text += fmt::format(", a shard of {} rows", tensor.total_rows);
        return text;
    }

    void check_names(int having, int lacking) const {
        for (const Description& tensor : census[having]) {
            if (std::ranges::binary_search(census[lacking], tensor.name, {}, &Description::name)) continue;
            differ(having, "added " + quote(tensor.name), lacking, "did not");
        }
    }

    void check_forms(std::size_t index) const {
        const Description& first = census[0][index];
        for (int rank = 1; rank < request.set.size(); ++rank) {
            const Description& tensor = census[rank][index];
            const bool is_shard = tensor.holding == Holding::shard;
            bool fits = tensor.type == first.type && is_shard == (first.holding == Holding::shard);
            if (fits && is_shard) {
                fits = tensor.total_rows == first.total_rows &&
                       std::ranges::equal(std::span(tensor.shape).subspan(1), std::span(first.shape).subspan(1));
            }
            if (!fits) differ(0, added(first), rank, added(tensor));
        }
    }

    void check_sharers(std::size_t index) const {
        std::map<Sharers, std::vector<int>> claims;
        for (int rank = 0; rank < request.set.size(); ++rank) {
            if (census[rank][index].holding == Holding::shared) claims[census[rank][index].sharers].push_back(rank);
        }
        for (const auto& [sharers, ranks] : claims) {
            const Description& first = census[ranks[0]][index];
            if (std::ssize(ranks) != sharers.count) {
                request.fail(Errc::mismatch,
                             fmt::format("rank {} shares {} within a set of {}, but only {} of them added it so",
                                         world_rank(ranks[0]), quote(first.name), sharers.count, ranks.size()),
                             ranks);
            }
            for (const int rank : ranks) {
                const Description& tensor = census[rank][index];
                if (tensor.shape != first.shape) differ(ranks[0], added(first), rank, added(tensor));
            }
        }
    }

    void check_rows(std::size_t index) const {
        const Description& first = census[0][index];
        std::size_t next_row = 0;
        int previous = 0;
        for (const int rank : ranks_by_row(census, index)) {
            const Description& shard = census[rank][index];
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
        request.fail(Errc::mismatch, fmt::format("no member has row {} of {}", next_row, quote(first.name)), {});
    }

    static std::string called(const CallArguments& call) {
        const auto& [step, overwrites] = call;
        return step ? fmt::format("saves step {}{}", *step, overwrites ? " with overwrite" : "") : "loads";
    }

    void check_calls(const std::vector<CallArguments>& calls) const {
        for (int rank = 1; rank < request.set.size(); ++rank) {
            if (calls[rank] != calls[0]) differ(0, called(calls[0]), rank, called(calls[rank]));
        }
    }

    void check_tensors() const {
        for (int rank = 1; rank < request.set.size(); ++rank) {
            check_names(0, rank);
            check_names(rank, 0);
        }
        for (std::size_t index = 0; index < census[0].size(); ++index) {
            check_forms(index);
            check_sharers(index);
            if (census[0][index].holding == Holding::shard) check_rows(index);
        }
    }
};

}  // namespace

void Request::fail(Errc code, const std::string& reason, std::vector<int> ranks) const {
    for (int& rank : ranks) rank = set.members()[rank];
    if (is_in_memory) throw Error(code, "cannot restore the state: " + reason, std::move(ranks));
    throw Error(code,
                fmt::format("cannot {} {}: {}", step ? "save a checkpoint in" : "load the checkpoint in",
                            quote(folder.native()), reason),
                std::move(ranks));
}

Task<Census> take_census(const Request& request) {
    Fault fault = fault_of([&] { await_thread_streams(request.tensors); });
    if (request.folder.empty() && !request.is_in_memory)
        fault.emplace(Errc::invalid_argument, "the folder's name is empty");
    if (!request.fault.empty()) fault.emplace(Errc::invalid_argument, request.fault);
    co_await vote(request, fault);

    std::vector<Description> descriptions;
    for (const Tensor& tensor : request.tensors) descriptions.push_back(tensor.description);
    const CallArguments call(request.step, request.overwrites);
    const auto calls = co_await request.set.allgather_value(call, {.name = "checkpoint"});
    Census census = co_await request.set.allgather_value(descriptions, {.name = "checkpoint"});
    const Comparison comparison{request, census};
    comparison.check_calls(calls);
    comparison.check_tensors();
    co_return census;
}

Task<> attempt(const Request& request, std::function<void()> work) {
    const Fault fault = co_await offload(fault_of, std::cref(work));
    co_await vote(request, fault);
}

std::vector<int> ranks_by_row(const Census& census, std::size_t index) {
    std::vector<int> ranks(census.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{census[rank][index].first_row, rank}; });
    return ranks;
}

}  // namespace tutti::detail::checkpoint
