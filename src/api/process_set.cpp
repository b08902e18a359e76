#include <tutti/detail/call_checks.hpp>
#include <tutti/process_set.hpp>

#include <algorithm>
#include <tuple>

#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"
#include "collectives/operations/prepare.hpp"

namespace tutti {

using detail::Membership;
using detail::SetHandle;

namespace {

[[noreturn]] void reject(const std::string& message) { throw Error(Errc::invalid_argument, message); }

/// This process's rank in the set. `asked` is the function that needs it.
int own_rank(const SetHandle& set, std::string_view asked) {
    const Membership& view = set.membership();
    if (view.rank >= 0) return view.rank;
    reject(fmt::format("{}() was called on rank {}, which is not a member of {{{}}}; ask included() first", asked,
                       set.process().rank(), detail::runs_text(view.members)));
}

SetOptions checked_options(const SetOptions& options) {
    if (options.lanes >= 0 && options.lanes <= detail::most_lanes) return options;
    reject(fmt::format("a set cannot have {} lanes: give 1 to {}, or 0 for its parent's", options.lanes,
                       detail::most_lanes));
}

/// Checks the `ranks` that were passed to `call`.
std::vector<int> world_ranks_of(std::vector<int> ranks, const ProcessSet& set, std::string_view call) {
    if (ranks.empty()) reject(fmt::format("{}: the list of ranks is empty", call));
    const std::vector<int> sorted = detail::ascending(ranks);
    for (const int end : {sorted.front(), sorted.back()}) {
        if (end < 0 || end >= set.size())
            reject(fmt::format("{}: rank {} is out of range; the set's ranks are 0 to {}", call, end, set.size() - 1));
    }
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
        reject(fmt::format("{}: rank {} is listed twice", call, *twice));
    for (int& rank : ranks) rank = set.members()[rank];
    return ranks;
}

struct SplitResult final : detail::Result<ProcessSet> {
    struct Choice {
        int color;
        int sign;  // of the key, so that signed and unsigned keys compare as numbers
        std::uint64_t bits;
    };

    /// The split may have succeeded on the other members, even if it has failed here.
    ~SplitResult() override {
        if (parent) parent->forgo_split(id);
    }

    ProcessSet take() override {
        std::vector<int> members;
        for (int rank = 0; rank < std::ssize(choices); ++rank) {
            if (choices[rank].color == mine.color) members.push_back(rank);
        }
        std::ranges::sort(members, {},
                          [&](int rank) { return std::tuple(choices[rank].sign, choices[rank].bits, rank); });
        for (int& member : members) member = parent->membership().members[member];
        return detail::Access::make<ProcessSet>(std::exchange(parent, nullptr)->split(id, std::move(members)));
    }

    std::shared_ptr<SetHandle> parent;  // until the set is taken
    detail::SetId id = 0;
    Choice mine{};
    std::vector<Choice> choices;
};

struct ReconfigurationResult final : detail::Result<ProcessSet> {
    /// A set that is not taken is made and dropped, so that the other members hear of that and do not wait in it.
    ~ReconfigurationResult() override {
        try {
            if (!outcome.members.empty()) parent->successor(outcome);
        } catch (const Error& error) {  // the rank has halted
            detail::log_error(error.what());
        }
    }

    ProcessSet take() override {
        return detail::Access::make<ProcessSet>(parent->successor(std::exchange(outcome, {})));
    }

    std::shared_ptr<SetHandle> parent;
    detail::Reconfigured outcome;
};

}  // namespace

std::string detail::find_bad_argument(const SetHandle& set, const Call& call) try {
    if (set.membership().rank < 0) return "is not a member of the set";
    BlockPool pool;
    CollectiveArguments unused;
    prepare(call, set.membership(), pool, unused);
    return {};
} catch (const BadArgument& error) {
    return error.what();
}

void detail::abort_for_shortage(const SetHandle& set, const char* reason) { set.abort(reason, Errc::system); }

int ProcessSet::rank() const { return own_rank(*handle_, "rank"); }

int ProcessSet::size() const noexcept { return handle_->membership().size(); }

bool ProcessSet::included() const noexcept { return handle_->membership().rank >= 0; }

const std::vector<int>& ProcessSet::members() const noexcept { return handle_->membership().members; }

int ProcessSet::rank_of(int world_rank) const {
    const int found = handle_->membership().rank_of(world_rank);
    if (found < 0)
        reject(
            fmt::format("rank_of: world rank {} is not a member of {{{}}}", world_rank, detail::runs_text(members())));
    return found;
}

int ProcessSet::host_count() const noexcept { return std::ranges::max(handle_->membership().hosts) + 1; }

int ProcessSet::host_index() const { return handle_->membership().hosts[own_rank(*handle_, "host_index")]; }

int ProcessSet::local_rank() const { return handle_->membership().local_ranks[own_rank(*handle_, "local_rank")]; }

int ProcessSet::local_size() const {
    const std::vector<int>& hosts = handle_->membership().hosts;
    return static_cast<int>(std::ranges::count(hosts, hosts[own_rank(*handle_, "local_size")]));
}

int ProcessSet::lanes() const noexcept { return handle_->membership().lanes; }

bool ProcessSet::is_reproducible() const noexcept { return handle_->membership().preferences.reproducible; }

const SetOptions& ProcessSet::options() const noexcept { return handle_->options(); }

bool ProcessSet::failed() const { return handle_->failure() != nullptr; }

std::optional<Error> ProcessSet::error() const try {
    if (const auto failure = handle_->failure()) failure->raise();
    return std::nullopt;
} catch (const Error& error) {
    return error;
}

Future<> ProcessSet::when_failed(Where where) const { return detail::future_of(handle_->await_failure(where)); }

std::chrono::milliseconds ProcessSet::timeout() const noexcept { return handle_->process().settings().timeout; }

std::chrono::milliseconds ProcessSet::stall_warning() const noexcept {
    return handle_->process().settings().stall_warning;
}

Share ProcessSet::share_of(std::size_t count) const {
    const int me = own_rank(*handle_, "share_of");
    const auto blocks = detail::Blocks::even(count, size());
    return {blocks.offset(me), blocks.count(me)};
}

ProcessSet ProcessSet::subset(std::span<const int> ranks, const SetOptions& options) const try {
    std::vector<int> chosen = world_ranks_of(detail::ascending({ranks.begin(), ranks.end()}), *this, "subset");
    return ProcessSet(handle_->subset(std::move(chosen), checked_options(options)));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

ProcessSet ProcessSet::ordered_subset(std::span<const int> ranks, const SetOptions& options) const try {
    std::vector<int> chosen = world_ranks_of({ranks.begin(), ranks.end()}, *this, "ordered_subset");
    return ProcessSet(handle_->ordered_subset(std::move(chosen), checked_options(options)));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

ProcessSet ProcessSet::duplicate(const SetOptions& options) const try {
    return ProcessSet(handle_->subset(members(), checked_options(options)));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

Future<ProcessSet> ProcessSet::start_split(Call call, int color, bool is_key_negative, std::uint64_t key) const try {
    auto result = std::make_unique<SplitResult>();
    result->parent = handle_;
    result->id = handle_->begin_split(color);
    result->mine = {color, is_key_negative ? -1 : 1, key};
    result->choices.resize(members().size());
    const std::span mine(&result->mine, 1);
    call.input = detail::view_of(mine);
    call.output = detail::view_of(result->choices);
    Future<> operation = start(call);
    return detail::future_of(std::move(result), std::move(operation));
} catch (const std::bad_alloc&) {
    fail_for_memory();
}

ProcessSet ProcessSet::host_set() const try {
    own_rank(*handle_, "host_set");
    return ProcessSet(handle_->built_in_subset(SetHandle::BuiltInSubset::host));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

ProcessSet ProcessSet::cross_host_set() const try {
    own_rank(*handle_, "cross_host_set");
    return ProcessSet(handle_->built_in_subset(SetHandle::BuiltInSubset::cross_host));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

void ProcessSet::abort(std::string_view reason) const { handle_->abort(reason); }

Future<ProcessSet> ProcessSet::shrink(const Options& options, Where where) const {
    return start_reconfiguration(Call(Kind::shrink, options, where));
}

Future<ProcessSet> ProcessSet::admit(const AdmitOptions& options, Where where) const {
    Call call(Kind::admit, options, where);
    call.input.count = static_cast<std::size_t>(options.at_least);  // as a count, members must agree on it
    return start_reconfiguration(call);
}

int ProcessSet::newcomers() const noexcept { return handle_->newcomers(); }

Future<ProcessSet> ProcessSet::start_reconfiguration(const Call& call) const try {
    auto result = std::make_unique<ReconfigurationResult>();
    result->parent = handle_;
    Future<> decision = detail::future_of(handle_->reconfigure(call, result->outcome));
    return detail::future_of(std::move(result), std::move(decision));
} catch (const std::bad_alloc&) {
    handle_->process().halt_for_memory();
}

Future<bool> ProcessSet::all(bool vote, const Options& options, Where where) const {
    return start_vote(Call(Kind::all, options, where), vote);
}

Future<bool> ProcessSet::any(bool vote, const Options& options, Where where) const {
    return start_vote(Call(Kind::any, options, where), vote);
}

Future<bool> ProcessSet::start_vote(Call call, bool vote) const try {
    auto result = std::make_unique<detail::NumberResult<bool>>(vote);
    call.op = call.kind == Kind::all ? Op::min : Op::max;
    call.input = call.output = {&result->value, 1, sizeof(bool), ElementType::boolean};
    Future<> operation = start(call);
    return detail::future_of(std::move(result), std::move(operation));
} catch (const std::bad_alloc&) {
    fail_for_memory();
}

void ProcessSet::fail_for_memory() const { handle_->fail_for_memory(); }

Future<> ProcessSet::start(const Call& call) const { return detail::future_of(handle_->submit(call)); }

}  // namespace tutti
