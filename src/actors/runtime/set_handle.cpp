#include "actors/runtime/set_handle.hpp"

#include "actors/runtime/inside_combine.hpp"
#include "actors/runtime/process.hpp"
#include "base/log.hpp"
#include "base/ranks.hpp"

namespace tutti::detail {

namespace {

enum class Origin : std::uint8_t { subset, split, built_in_subset, ordered_subset };

/// Members that disagree on their order still meet, so that they can find out.
SetId family_of(SetId parent, Origin origin, const std::vector<int>& members) {
    SetId id = mix(parent, static_cast<std::uint64_t>(origin));
    for (const int member : ascending(members)) id = mix(id, static_cast<std::uint64_t>(member));
    return mix(id, members.size());
}

Membership with_options(Membership membership, const SetOptions& options, std::string_view algorithm) noexcept {
    Preferences& preferences = membership.preferences;
    if (!algorithm.empty()) preferences = {.algorithm = algorithm};
    if (options.lanes > 0) membership.lanes = options.lanes;
    if (options.hierarchical) preferences.hierarchical = options.hierarchical;
    preferences.reproducible = options.reproducible.value_or(preferences.reproducible);
    preferences.rounds_on_each_host = options.rounds_on_each_host.value_or(false);
    membership.has_high_priority = options.high_priority.value_or(false);
    return membership;
}

SetOptions inheriting(SetOptions given, const SetOptions& parents) noexcept {
    if (given.lanes == 0) given.lanes = parents.lanes;
    if (!given.hierarchical) given.hierarchical = parents.hierarchical;
    if (!given.reproducible) given.reproducible = parents.reproducible;
    if (!given.rounds_on_each_host) given.rounds_on_each_host = parents.rounds_on_each_host;
    if (!given.high_priority) given.high_priority = parents.high_priority;
    return given;
}

/// As a `Reconfigure` carries them.
std::vector<int> encoded_options(const SetOptions& options) {
    const auto code = [](std::optional<bool> choice) { return choice ? static_cast<int>(*choice) : -1; };
    return {options.lanes, code(options.hierarchical), code(options.reproducible), code(options.rounds_on_each_host),
            code(options.high_priority)};
}

SetOptions decoded_options(const std::vector<int>& codes, const SetOptions& otherwise) {
    if (codes.empty()) return otherwise;
    const auto choice = [](int code) { return code < 0 ? std::nullopt : std::optional(code != 0); };
    return {codes.at(0), choice(codes.at(1)), choice(codes.at(2)), choice(codes.at(3)), choice(codes.at(4))};
}

}  // namespace

SetHandle::SetHandle(std::shared_ptr<Process> process, SetId id, std::vector<int> members,
                     const Inheritance& inheritance, std::string_view algorithm)
    : process_(std::move(process)),
      id_(id),
      options_(inheritance.options),
      callers_(id_of(*this), inheritance.is_whole_job, inheritance.mark),
      is_ordered_(inheritance.is_ordered) {
    const Joined& joined = process_->joined();
    Membership view = view_of_set(std::move(members), joined.rank, joined.ranks, process_->settings(), &joined.tuning);
    membership_ = std::make_shared<Membership>(with_options(std::move(view), options_, algorithm));
    if (membership_->rank < 0) return;
    process_->with_open_state([&](RankState& state) {
        if (state.halt_failure()) state.halt_failure()->raise();
        const LogScope scope(process_->scheduler().log_identity());
        if (is_logged(LogLevel::debug))
            log(LogLevel::debug, fmt::format("has made a set of {}", ranks_text(membership_->members)));
        if (is_ordered_) state.context().driver.tell_coordinator(MemberOrder{id_, membership_->members});
        actor_ = &state.sets().open(id_, membership_);
    });
}

SetHandle::SetHandle(std::shared_ptr<Process> process, const Reconfigured& outcome, const SetOptions& inherited)
    : SetHandle(std::move(process), outcome.successor, outcome.members, {decoded_options(outcome.options, inherited)}) {
    newcomers_ = outcome.newcomers;
}

std::shared_ptr<SetHandle> SetHandle::successor(const Reconfigured& outcome) const try {
    return std::make_shared<SetHandle>(process_, outcome, options_);
} catch (const std::bad_alloc&) {
    process_->halt_for_memory();
}

/// The sets of different jobs have the same identities, but their tasks must not be taken for each other's.
std::uint64_t id_of(const SetHandle& set) noexcept { return mix(set.id(), set.process().number()); }

SetHandle::~SetHandle() {
    if (actor_ == nullptr) return;
    now_or_after_combine([process = process_, id = id_] {
        process->attempt_with_state([&](RankState& state) { state.sets().close(id); });
    });
}

// This function and the others that are flattened are the whole of a small call. Whatever such a call does not need is
// marked `noinline`.
[[gnu::flatten]] Completion* SetHandle::submit(const Call& call) {
    Process& process = *process_;
    Scheduler& scheduler = process.scheduler();
    if (scheduler.is_forked) [[unlikely]]
        return refuse(name_of(call.kind), call.where, false);
    if (gpu::has_device_buffers(call)) [[unlikely]]
        return submit_on_device(call);
    const std::scoped_lock hold(scheduler.engine_lock());
    if (!process.is_open() || actor_ == nullptr) [[unlikely]]
        return refuse(name_of(call.kind), call.where, process.is_open());
    Operation* operation = nullptr;
    try {
        if (!callers_.are_as_before()) [[unlikely]]
            mark_caller(call);
        operation = &Operation::make();
        operation->scheduler = &scheduler;
        actor_->submit(call, *operation);
    } catch (const std::exception& error) {
        return halt_in_call(operation, error);
    }
    scheduler.progress().launch(call.kind != Kind::receive);  // the send of an exchange is likely to follow
    return operation;
}

// A call of the device may stall, and a launch may wait for the peers, so both are made without the engine lock.
[[gnu::noinline]] Completion* SetHandle::submit_on_device(const Call& given, std::shared_ptr<gpu::Graph> graph) {
    Scheduler& scheduler = process_->scheduler();
    if (scheduler.is_forked) return refuse(name_of(given.kind), given.where, false);
    gpu::DeviceCall on_device;
    if (actor_ != nullptr) on_device = process_->device().inspect(given, membership_->rank);
    on_device.graph = std::move(graph);
    Call call = given;
    if (!is_message(call.kind) && !membership_->is_mixed()) call.residence = gpu::residence_of(call, on_device);

    std::unique_lock hold(scheduler.engine_lock());
    if (!process_->is_open() || actor_ == nullptr) return refuse(name_of(call.kind), call.where, process_->is_open());
    Operation* operation = nullptr;
    try {
        if (!callers_.are_as_before()) mark_caller(call);
        operation = &Operation::make();
        operation->scheduler = &scheduler;
        operation->captured_stream = on_device.captured_stream;
        actor_->submit_new(call, *operation, &on_device);
    } catch (const std::exception& error) {
        if (on_device.in_call != nullptr) on_device.in_call->conclude();
        return halt_in_call(operation, error);
    }
    if (gpu::InCallLaunch* const launch = on_device.in_call) {
        while (!launch->is_due())
            scheduler.progress().poll_until(hold, std::chrono::seconds(1), [&] { return launch->is_due(); });
        hold.unlock();
        launch->launch();
        hold.lock();
        launch->conclude();
        if (on_device.capture) actor_->buffers_in_use().on_handed_over(*operation);
    }
    scheduler.progress().launch(on_device.in_call == nullptr && call.kind != Kind::receive);
    return operation;
}

/// `operation` is null if it could not be made. The set may or may not have taken it.
[[gnu::cold, gnu::noinline]] Completion* SetHandle::halt_in_call(Operation* operation, const std::exception& error) {
    RankState& state = process_->scheduler().progress().rank_state();
    state.halt(error);
    if (operation == nullptr) state.halt_failure()->raise();
    if (!operation->is_finished() && !operation->failure) {
        operation->steps.reset();
        operation->failure = state.halt_failure();
        operation->finished = true;
    }
    return operation;
}

void SetHandle::fail_for_memory() const {
    if (actor_ == nullptr) throw_out_of_memory();
    process_->with_open_state([&](RankState& /*state*/) {
        const int rank = process_->rank();
        actor_->fail({Errc::system,
                      fmt::format("a call on {{{}}}: rank {} is out of memory", runs_text(membership_->members), rank),
                      {rank}});
        actor_->failure()->raise();
    });
    throw_out_of_memory();
}

[[gnu::noinline]] void SetHandle::mark_caller(const Call& call) {
    const History& history = actor_->collectives().history();
    actor_->mark_calls(callers_.mark_call(call, history.end() > 0 ? &history[history.end() - 1] : nullptr));
}

Completion* SetHandle::reconfigure(const Call& call, Reconfigured& outcome) {
    return start(name_of(call.kind), call.where, [&](RankState& state) {
        process_->scheduler().progress().wake_thread();  // a parked thread would be late for the call's deadlines
        if (state.halt_failure()) return Completion::ready(state.halt_failure());
        return state.reconfiguration_calls().start(*actor_, call, encoded_options(options_), outcome);
    });
}

Completion* SetHandle::await_failure(const Where& where) const {
    return start("when_failed", where, [&](RankState& /*state*/) {
        return actor_->failure() ? Completion::ready(nullptr) : actor_->failure_waits().add();
    });
}

/// Returns what `begin(RankState&)` makes under the engine lock, unless the set must refuse `call`.
template <class Begin>
Completion* SetHandle::start(std::string_view call, const Where& where, Begin begin) const {
    Completion* completion = nullptr;
    process_->with_open_state([&](RankState& state) {
        completion = actor_ != nullptr ? begin(state) : refuse(call, where, true);
        completion->scheduler = &process_->scheduler();
    });
    return completion != nullptr ? completion : refuse(call, where, false);
}

[[gnu::cold, gnu::noinline]] Completion* SetHandle::refuse(std::string_view call, const Where& where,
                                                           bool is_open) const try {
    const auto refused = [&](const Fault& fault) { return Completion::refused(fault, &process_->scheduler()); };
    if (process_->scheduler().is_forked)
        return refused({Errc::closed, "a forked child is not a rank of its parent's job"});
    const int rank = process_->rank();
    const std::string what = fmt::format("{} on {{{}}} ({})", call, runs_text(membership_->members), place_text(where));
    if (!is_open) return refused({Errc::closed, fmt::format("{} was called after rank {} left the job", what, rank)});
    const std::string message =
        fmt::format("{} was called by rank {}, which is not a member; ask included() first", what, rank);
    return refused({Errc::invalid_argument, message, {rank}});
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

std::shared_ptr<Failure> SetHandle::failure() const {
    std::shared_ptr<Failure> found;
    if (actor_ != nullptr) process_->with_open_state([&](RankState& /*state*/) { found = actor_->failure(); });
    return found;
}

void SetHandle::abort(std::string_view reason, Errc code) const {
    if (actor_ == nullptr) return;
    constexpr std::size_t longest_reason = 1024;
    process_->with_open_state([&](RankState& state) {
        state.attempt([&] {
            const int rank = process_->rank();
            actor_->fail({code,
                          fmt::format("the set {{{}}} was aborted by rank {}: {}", runs_text(membership_->members),
                                      rank, quote(reason.substr(0, longest_reason))),
                          {rank}});
        });
        actor_->failure()->seen = true;
    });
}

SetHandle::Inheritance SetHandle::inheritance_for(const std::vector<int>& members, const SetOptions& given,
                                                  CallerMark mark) const {
    return {inheriting(given, options_), callers_.is_whole_job() && members.size() == membership_->members.size(), mark,
            is_ordered_};
}

std::shared_ptr<SetHandle> SetHandle::subset(std::vector<int> members, const SetOptions& options,
                                             std::string_view algorithm) {
    return make_subset(std::move(members), false, options, algorithm);
}

std::shared_ptr<SetHandle> SetHandle::ordered_subset(std::vector<int> members, const SetOptions& options) {
    return make_subset(std::move(members), true, options, {});
}

std::shared_ptr<SetHandle> SetHandle::make_subset(std::vector<int> members, bool is_ordered, const SetOptions& options,
                                                  std::string_view algorithm) {
    const SetId family = family_of(id_, is_ordered ? Origin::ordered_subset : Origin::subset, members);
    const std::scoped_lock hold(mutex_);
    Inheritance inheritance =
        inheritance_for(members, options, callers_.mark_child(family, members.size() == membership_->members.size()));
    inheritance.is_ordered |= is_ordered;
    return std::make_shared<SetHandle>(process_, mix(family, subsets_made_[family]++), std::move(members), inheritance,
                                       algorithm);
}

SetId SetHandle::begin_split(int color) {
    const std::scoped_lock hold(mutex_);
    return mix(family_of(id_, Origin::split, {color}), splits_made_++);
}

std::shared_ptr<SetHandle> SetHandle::split(SetId id, std::vector<int> members) try {
    const Inheritance inheritance = inheritance_for(members, {}, {});
    return std::make_shared<SetHandle>(process_, id, std::move(members), inheritance);
} catch (const std::bad_alloc&) {
    process_->halt_for_memory();
}

void SetHandle::forgo_split(SetId id) const noexcept {
    if (actor_ == nullptr) return;
    now_or_after_combine([process = process_, id, membership = membership_] {
        process->attempt_with_state([&](RankState& state) { state.sets().discard_unopened(id, membership->members); });
    });
}

std::shared_ptr<SetHandle> SetHandle::built_in_subset(BuiltInSubset which) {
    const std::scoped_lock hold(mutex_);
    std::shared_ptr<SetHandle>& child = relatives_[which];
    if (child) return child;
    const Membership& view = *membership_;
    const std::vector<int>& shared = which == BuiltInSubset::host ? view.hosts : view.local_ranks;
    std::vector<int> members;
    for (int rank = 0; rank < view.size(); ++rank) {
        if (shared[rank] == shared[view.rank]) members.push_back(view.members[rank]);
    }
    const SetId id = mix(family_of(id_, Origin::built_in_subset, members), static_cast<std::uint64_t>(which));
    const Inheritance inheritance = inheritance_for(members, {}, callers_.inherited());
    return child = std::make_shared<SetHandle>(process_, id, std::move(members), inheritance);
}

}  // namespace tutti::detail
