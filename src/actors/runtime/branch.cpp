#include "actors/runtime/branch.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/mix.hpp"
#include "transport/messaging/digest.hpp"

namespace tutti::detail {

namespace {

constinit thread_local Branch* running_branch = nullptr;
std::atomic<std::uint64_t> siblings_made = 0;

// Keeps the second task of one coroutine apart from the first of a coroutine a few lines on.
constexpr std::uint64_t ordinal_stride = 317;

/// Ranks whose candidates differ must not get the same digest, which is short, and a loop that spawns a task in each
/// step would try its luck each time. So a digest is a plain sum of what the coroutines and the ordinals contribute:
/// ranks that differ in their coroutines keep their distance, and the fifth power tells any two ordinals apart.
std::uint64_t identity_of(std::uint64_t function, std::uint64_t ordinal) noexcept {
    constexpr std::uint64_t modulus = CallerMark::candidate_digests;
    return function % modulus + ordinal * ordinal * ordinal * ordinal % modulus * ordinal % modulus;
}

}  // namespace

std::uint64_t digest_of(const std::source_location& where) noexcept {
    const std::string_view path = where.file_name();
    std::uint64_t digest = mix(1, where.line());
    for (const char letter : path.substr(path.rfind('/') + 1)) digest = mix(digest, static_cast<unsigned char>(letter));
    return digest;
}

std::optional<bool> BranchPath::precedes(const BranchPath& other) const noexcept {
    for (std::size_t depth = 0; depth < std::min(steps.size(), other.steps.size()); ++depth) {
        const Step mine = steps[depth];
        const Step theirs = other.steps[depth];
        if (mine.siblings != theirs.siblings) break;
        if (mine.index != theirs.index) return mine.index < theirs.index;
    }
    return std::nullopt;
}

Siblings::Siblings(std::shared_ptr<Branch> parent) noexcept : parent_(std::move(parent)), id_(++siblings_made) {}

std::shared_ptr<Siblings> Siblings::of_spawned_tasks() {
    auto siblings = std::make_shared<Siblings>(nullptr);
    siblings->are_spawned_ = true;
    return siblings;
}

std::shared_ptr<Branch> Siblings::add(const TaskOrigin& origin) {
    return std::make_shared<Branch>(shared_from_this(), origin);
}

void Siblings::count_in(const Branch& branch) {
    const auto add_to = [&](Tally& tally) { tally = {tally.sum + branch.identity_, tally.count + 1}; };
    if (branch.sets_.empty()) add_to(without_sets_);
    for (SetId set : branch.sets_) add_to(with_set_[set]);
}

void Siblings::count_out(const Branch& branch) noexcept {
    const auto take_from = [&](Tally& tally) { tally = {tally.sum - branch.identity_, tally.count - 1}; };
    if (branch.sets_.empty()) take_from(without_sets_);
    for (SetId set : branch.sets_) {
        const auto found = with_set_.find(set);
        if (found == with_set_.end()) continue;
        take_from(found->second);
        if (found->second.count == 0) with_set_.erase(found);
    }
}

std::optional<CallerLabel> Siblings::label(Branch* branch, SetId set, bool is_whole_job) {
    const std::scoped_lock hold(mutex_);
    if (branch != nullptr && branch->sets_.empty()) {
        count_out(*branch);
        branch->sets_.push_back(set);
        count_in(*branch);
    }
    Tally candidates{.count = are_spawned_ ? 1U : 0U};
    const auto include = [&](Tally more) { candidates = {candidates.sum + more.sum, candidates.count + more.count}; };
    if (const auto found = with_set_.find(set); found != with_set_.end()) include(found->second);
    if (is_whole_job) include(without_sets_);
    if (branch != nullptr && std::ranges::count(branch->sets_, set) == 0) include({branch->identity_, 1});
    if (candidates.count < 2) return std::nullopt;
    return CallerLabel{candidates.sum + candidates.count, branch != nullptr ? branch->number_ : 0};
}

std::atomic<std::uintptr_t> Branch::count_ = 0;

Branch::Branch(std::shared_ptr<Siblings> siblings, const TaskOrigin& origin) : siblings_(std::move(siblings)) {
    for (std::size_t index = 0; index < origin.set_count; ++index) {
        if (std::ranges::count(sets_, origin.sets[index]) == 0) sets_.push_back(origin.sets[index]);
    }
    BranchPath path = siblings_->parent_ ? *siblings_->parent_->path_ : BranchPath{};
    const std::uint64_t function = digest_of(origin.where);

    const std::scoped_lock hold(siblings_->mutex_);
    path.steps.push_back({siblings_->id_, siblings_->added_++});
    path_ = std::make_shared<BranchPath>(std::move(path));
    const std::uint64_t ordinal = siblings_->added_of_function_[function]++ % CallerMark::candidate_digests;
    identity_ = identity_of(function, ordinal);
    number_ = origin.where.line() + ordinal * ordinal_stride;
    siblings_->count_in(*this);
    ++count_;
}

/// The tasks of a `when_all` stay candidates, so that the ranks have the same however soon each task ends there.
Branch::~Branch() {
    if (running_branch == this) running_branch = nullptr;
    --count_;
    if (!siblings_->are_spawned_) return;
    const std::scoped_lock hold(siblings_->mutex_);
    siblings_->count_out(*this);
}

Branch* Branch::running() noexcept { return running_branch; }

void set_running(Branch* branch) noexcept { running_branch = branch; }

std::shared_ptr<Branch> add_branch(std::shared_ptr<Siblings>& siblings, const TaskOrigin& origin) {
    if (!siblings)
        siblings = std::make_shared<Siblings>(running_branch != nullptr ? running_branch->shared_from_this() : nullptr);
    return siblings->add(origin);
}

}  // namespace tutti::detail
