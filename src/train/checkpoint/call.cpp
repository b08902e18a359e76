#include "train/checkpoint/call.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

namespace {

using train::detail::MemberReport;

MemberReport report_on(const std::function<void()>& work) try {
    work();
    return {};
} catch (const std::exception&) {
    const Error error = train::detail::as_error(std::current_exception());
    return {fmt::format("reports: {}", error.what()), error.code()};
}

/// Finds what does not fit in a table. All members find the same.
struct TableCheck {
    const CheckpointCall& call;
    const TensorTable& table;

    [[noreturn]] void differ(int one, std::string_view did, int other, std::string_view did_instead) const {
        call.fail(
            Errc::mismatch,
            fmt::format("rank {} {}, but rank {} {}", call.world_rank(one), did, call.world_rank(other), did_instead),
            {one, other});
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

    void check_types(std::size_t index) const {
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
                                      call.world_rank(ranks[0]), quote(first.name), sharers.count, ranks.size()),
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

    void check_tensors() const {
        for (int rank = 1; rank < call.set.size(); ++rank) {
            check_names(0, rank);
            check_names(rank, 0);
        }
        for (std::size_t index = 0; index < table[0].size(); ++index) {
            check_types(index);
            check_sharers(index);
            if (table[0][index].distribution == Distribution::shard) check_rows(index);
        }
    }
};

}  // namespace

void KnownCheckpoints::insert(std::string identity) {
    const std::scoped_lock hold(mutex_);
    identities_.insert(std::move(identity));
}

bool KnownCheckpoints::contains(const std::string& identity) const {
    const std::scoped_lock hold(mutex_);
    return identities_.contains(identity);
}

void KnownCheckpoints::merge(const KnownCheckpoints& other) {
    if (&other == this) return;
    const std::scoped_lock hold(mutex_, other.mutex_);
    identities_.insert(other.identities_.begin(), other.identities_.end());
}

MemberReport report_on_call(const CheckpointCall& call, const std::function<void()>& prepare) {
    MemberReport report = report_on([&] {
        if (!call.problem.empty()) throw_invalid("{}", call.problem);
        await_thread_streams(call.tensors);
        if (prepare) prepare();
    });
    const std::string_view option = call.overwrites ? " with overwrite" : "";
    const std::string_view kind = call.snapshot != nullptr ? "background save" : "save";
    report.values.emplace_back("the call",
                               call.step ? fmt::format("a {} of step {}{}", kind, *call.step, option) : "a load");
    return report;
}

Task<TensorTable> gather_tensor_table(const CheckpointCall& call, MemberReport report) {
    std::vector<Description> descriptions;
    for (const Tensor& tensor : call.tensors) descriptions.push_back(tensor.description);
    TensorTable table = co_await call.gather(report, descriptions);
    TableCheck{call, table}.check_tensors();
    co_return table;
}

Task<> run_together(const CheckpointCall& call, std::function<void()> work) {
    const MemberReport report = report_on(work);
    co_await call.require(report);
}

std::vector<int> ranks_by_row(const TensorTable& table, std::size_t index) {
    std::vector<int> ranks(table.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{table[rank][index].first_row, rank}; });
    return ranks;
}

}  // namespace tutti::detail::checkpoint
