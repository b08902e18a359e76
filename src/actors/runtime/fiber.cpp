#include "actors/runtime/fiber.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/mix.hpp"
#include "base/out_of_memory.hpp"
#include "transport/messaging/digest.hpp"

namespace tutti::detail {

namespace {

constinit thread_local Fiber* running_fiber = nullptr;
std::atomic<std::uint64_t> groups_made = 0;

// Keeps the second task of one coroutine apart from the first of a coroutine a few lines on.
constexpr std::uint64_t ordinal_stride = 317;

/// Ranks whose candidates differ must get different digests. A digest is short, so with a hash, a program that spawns a
/// task in each step would sooner or later meet a collision. Hence it is a plain sum of two terms. Different functions
/// keep their distance at every ordinal, and the fifth power is a permutation of the ordinals modulo 16,383.
std::uint64_t identity_of(std::uint64_t function, std::uint64_t ordinal) noexcept {
    constexpr std::uint64_t modulus = CallerMark::candidate_digests;
    return function % modulus + ordinal * ordinal * ordinal * ordinal % modulus * ordinal % modulus;
}

}  // namespace

std::uint64_t digest_of(const Where& where) noexcept {
    const std::string_view path = where.location().file_name();
    const std::string_view text = where.text().empty() ? path.substr(path.rfind('/') + 1) : where.text();
    std::uint64_t digest = mix(1, where.location().line());
    for (const char letter : text) digest = mix(digest, static_cast<unsigned char>(letter));
    return digest;
}

std::optional<bool> FiberPath::precedes(const FiberPath& other) const noexcept {
    for (std::size_t depth = 0; depth < std::min(steps.size(), other.steps.size()); ++depth) {
        const Step mine = steps[depth];
        const Step theirs = other.steps[depth];
        if (mine.group != theirs.group) break;
        if (mine.index != theirs.index) return mine.index < theirs.index;
    }
    return std::nullopt;
}

FiberGroup::FiberGroup(std::shared_ptr<Fiber> parent) noexcept : parent_(std::move(parent)), id_(++groups_made) {}

std::shared_ptr<FiberGroup> FiberGroup::of_spawned_tasks() {
    auto group = std::make_shared<FiberGroup>(nullptr);
    group->are_spawned_ = true;
    return group;
}

std::shared_ptr<Fiber> FiberGroup::add(const TaskOrigin& origin) {
    return std::make_shared<Fiber>(shared_from_this(), origin);
}

void FiberGroup::count_in(const Fiber& fiber) {
    const auto add_to = [&](Tally& tally) { tally = {tally.sum + fiber.identity_, tally.count + 1}; };
    if (fiber.sets_.empty()) add_to(without_sets_);
    for (SetId set : fiber.sets_) add_to(with_set_[set]);
}

void FiberGroup::count_out(const Fiber& fiber) noexcept {
    const auto take_from = [&](Tally& tally) { tally = {tally.sum - fiber.identity_, tally.count - 1}; };
    if (fiber.sets_.empty()) take_from(without_sets_);
    for (SetId set : fiber.sets_) {
        const auto found = with_set_.find(set);
        if (found == with_set_.end()) continue;
        take_from(found->second);
        if (found->second.count == 0) with_set_.erase(found);
    }
}

std::optional<CallerLabel> FiberGroup::label(Fiber* fiber, SetId set, bool is_whole_job) {
    const std::scoped_lock hold(mutex_);
    if (fiber != nullptr && fiber->sets_.empty()) {
        count_out(*fiber);
        fiber->sets_.push_back(set);
        count_in(*fiber);
    }
    Tally candidates{.count = are_spawned_ ? 1U : 0U};
    const auto include = [&](Tally more) { candidates = {candidates.sum + more.sum, candidates.count + more.count}; };
    if (const auto found = with_set_.find(set); found != with_set_.end()) include(found->second);
    if (is_whole_job) include(without_sets_);
    if (fiber != nullptr && std::ranges::count(fiber->sets_, set) == 0) include({fiber->identity_, 1});
    if (candidates.count < 2) return std::nullopt;
    return CallerLabel{candidates.sum + candidates.count, fiber != nullptr ? fiber->number_ : 0};
}

Fiber::Fiber(std::shared_ptr<FiberGroup> group, const TaskOrigin& origin) : group_(std::move(group)) {
    for (std::size_t index = 0; index < origin.set_count; ++index) {
        if (std::ranges::count(sets_, origin.sets[index]) == 0) sets_.push_back(origin.sets[index]);
    }
    FiberPath path = group_->parent_ ? *group_->parent_->path_ : FiberPath{};
    const std::uint64_t function = digest_of(origin.where);

    const std::scoped_lock hold(group_->mutex_);
    path.steps.push_back({group_->id_, group_->added_++});
    path_ = std::make_shared<FiberPath>(std::move(path));
    const std::uint64_t ordinal = group_->added_of_function_[function]++ % CallerMark::candidate_digests;
    identity_ = identity_of(function, ordinal);
    number_ = origin.where.line() + ordinal * ordinal_stride;
    group_->count_in(*this);
    ++live_count;
}

/// The tasks of a `when_all` stay candidates, so that the ranks have the same however soon each task ends there.
Fiber::~Fiber() {
    if (running_fiber == this) running_fiber = nullptr;
    --live_count;
    if (!group_->are_spawned_) return;
    const std::scoped_lock hold(group_->mutex_);
    group_->count_out(*this);
}

Fiber* Fiber::running() noexcept { return running_fiber; }

void set_running(Fiber* fiber) noexcept { running_fiber = fiber; }

std::shared_ptr<Fiber> add_fiber(std::shared_ptr<FiberGroup>& group, const TaskOrigin& origin) try {
    if (!group)
        group = std::make_shared<FiberGroup>(running_fiber != nullptr ? running_fiber->shared_from_this() : nullptr);
    return group->add(origin);
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

}  // namespace tutti::detail
