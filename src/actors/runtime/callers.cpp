#include "actors/runtime/callers.hpp"

#include <algorithm>
#include <utility>

#include "actors/runtime/loop.hpp"
#include "base/mix.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t message_callers_remembered = 4096;
constexpr std::size_t most_recent_callers = 16;  // a mark tells so many orders apart

bool resembles(const Signature& last, const Call& call) {
    Signature next;
    next.assign(call, 0);
    return last.resembles(next);
}

CallerMark mark_of(const std::optional<CallerLabel>& label, std::uint64_t back) noexcept {
    const CallerMark order = CallerMark::of_order(back);
    return label ? order.with_label(label->candidates, label->caller) : order;
}

}  // namespace

std::optional<std::uint64_t> RecentCallers::note_call() {
    const Fiber* const fiber = Fiber::running();
    if (fiber == nullptr) {
        paths_.clear();
        return std::nullopt;
    }
    const std::shared_ptr<const FiberPath>& mine = fiber->path();
    const bool follows_sibling = !paths_.empty() && mine->precedes(*paths_.back()).has_value();
    std::erase(paths_, mine);
    if (paths_.size() == most_recent_callers) paths_.erase(paths_.begin());
    paths_.push_back(mine);
    if (!follows_sibling) return std::nullopt;
    return std::ranges::count_if(paths_, [&](const auto& other) { return mine->precedes(*other).value_or(false); });
}

std::optional<CallerLabel> Callers::label_of_task() const {
    std::optional<CallerLabel> whole;
    const auto add = [&](FiberGroup& group, Fiber* fiber) {
        const std::optional<CallerLabel> part = group.label(fiber, set_, is_whole_job_);
        if (!part) return;
        whole = whole ? CallerLabel{whole->candidates + part->candidates, mix(whole->caller, part->caller)} : *part;
    };
    bool is_spawned = false;
    for (Fiber* fiber = Fiber::running(); fiber != nullptr; fiber = fiber->group().parent().get()) {
        add(fiber->group(), fiber);
        is_spawned = fiber->group().are_spawned();
    }
    if (const Loop* const loop = Loop::current(); loop != nullptr && !is_spawned) add(loop->spawned(), nullptr);
    return whole;
}

CallerMark Callers::mark_call(const Call& call, const Signature* last) {
    const std::scoped_lock hold(mutex_);
    const CallerMark mark = is_message(call.kind) ? mark_message(call) : mark_collective(call, last);
    const bool is_plain = !mark && !inherited_ && Fiber::count() == 0 && last_thread_ == this_thread();
    unmarked_thread_.store(is_plain ? this_thread() : 0, std::memory_order_relaxed);
    return mark;
}

CallerMark Callers::mark_collective(const Call& call, const Signature* last) {
    std::optional<CallerLabel> label = label_of_task();
    const std::uint64_t back = last_of_collectives_.note_call().value_or(0);
    const bool is_other_thread = std::exchange(last_thread_, this_thread()) != this_thread();
    if (last == nullptr) return inherited_.over(mark_of(label, back));

    // Threads have nothing in common with those of another rank but their source lines. Calls that differ show a
    // wrong order by themselves, and a right program may well make them from opposite lines, as when roots take turns.
    if (!label && is_other_thread && resembles(*last, call)) {
        const std::uint64_t here = digest_of(call.where);
        const std::uint64_t there = digest_of(last->where());
        if (here != there) label = CallerLabel{mix(here + there, 0), here < there};
    }
    return mark_of(label, back);
}

/// A message's two ends are often different tasks, and one task may well serve several. So only ends that both share a
/// peer and a tag among tasks compare their orders, and a receive from any rank has no order to compare.
CallerMark Callers::mark_message(const Call& call) {
    if (last_thread_ == 0) last_thread_ = this_thread();
    if (Fiber::running() == nullptr || call.root == any_rank) return inherited_;
    if (last_of_messages_.size() >= message_callers_remembered) last_of_messages_.clear();
    const std::optional<std::uint64_t> back =
        last_of_messages_[{is_receive(call.kind), call.root, call.tag}].note_call();
    return back ? CallerMark().with_label(0, *back).over(inherited_) : inherited_;
}

CallerMark Callers::mark_child(std::uint64_t family, bool has_all_members) {
    const std::scoped_lock hold(mutex_);
    if (Fiber::count() == 0) return inherited_;
    const std::optional<CallerLabel> label = has_all_members ? label_of_task() : std::nullopt;
    return mark_of(label, last_of_children_[family].note_call().value_or(0)).over(inherited_);
}

}  // namespace tutti::detail
