#include "actors/runtime/set_handle.hpp"

#include "actors/runtime/process.hpp"

namespace tutti::detail {

namespace {

enum class Origin : std::uint8_t { subset, split, relative };

SetId family_of(SetId parent, Origin origin, const std::vector<int>& members) noexcept {
    SetId id = mix(parent, static_cast<std::uint64_t>(origin));
    for (const int member : members) id = mix(id, static_cast<std::uint64_t>(member));
    return mix(id, members.size());
}

Membership with_options(Membership membership, const SetOptions& options, std::string_view algorithm) noexcept {
    Preferences& preferences = membership.preferences;
    if (!algorithm.empty()) preferences = {.algorithm = algorithm};
    if (options.lanes > 0) membership.lanes = options.lanes;
    if (options.hierarchical) preferences.hierarchical = options.hierarchical;
    preferences.reproducible = options.reproducible.value_or(preferences.reproducible);
    preferences.rounds_on_each_host = options.rounds_on_each_host.value_or(false);
    return membership;
}

SetOptions inheriting(SetOptions given, const SetOptions& parents) noexcept {
    if (given.lanes == 0) given.lanes = parents.lanes;
    if (!given.hierarchical) given.hierarchical = parents.hierarchical;
    if (!given.reproducible) given.reproducible = parents.reproducible;
    if (!given.rounds_on_each_host) given.rounds_on_each_host = parents.rounds_on_each_host;
    return given;
}

SetOptions decoded_options(const std::vector<int>& codes, const SetOptions& otherwise) {
    if (codes.empty()) return otherwise;
    const auto choice = [](int code) { return code < 0 ? std::nullopt : std::optional(code != 0); };
    return {codes.at(0), choice(codes.at(1)), choice(codes.at(2)), choice(codes.at(3))};
}

}  // namespace

SetHandle::SetHandle(std::shared_ptr<Process> process, SetId id, std::vector<int> members,
                     const Inheritance& inheritance, std::string_view algorithm)
    : process_(std::move(process)),
      id_(id),
      membership_(std::make_shared<Membership>(
          with_options(process_->membership_of(std::move(members)), inheritance.options, algorithm))),
      actor_(membership_->rank >= 0 ? process_->open_set(id_, membership_) : nullptr),
      options_(inheritance.options),
      callers_(id, inheritance.is_whole_job, inheritance.mark) {}

SetHandle::SetHandle(std::shared_ptr<Process> process, const Reconfigured& outcome, const SetOptions& inherited)
    : SetHandle(std::move(process), outcome.successor, outcome.members, {decoded_options(outcome.options, inherited)}) {
    newcomers_ = outcome.newcomers;
}

std::vector<int> SetHandle::encoded_options() const {
    const auto code = [](std::optional<bool> choice) { return choice ? static_cast<int>(*choice) : -1; };
    return {options_.lanes, code(options_.hierarchical), code(options_.reproducible),
            code(options_.rounds_on_each_host)};
}

std::shared_ptr<SetHandle> SetHandle::successor(const Reconfigured& outcome) const {
    return std::make_shared<SetHandle>(process_, outcome, options_);
}

std::uint64_t id_of(const SetHandle& set) noexcept { return set.id(); }

SetHandle::~SetHandle() {
    if (actor_ != nullptr) process_->close_set(id_);
}

SetHandle::Inheritance SetHandle::inheritance_for(const std::vector<int>& members, const SetOptions& given,
                                                  CallerMark mark) const {
    return {inheriting(given, options_), callers_.is_whole_job() && members == membership_->members, mark};
}

std::shared_ptr<SetHandle> SetHandle::subset(std::vector<int> members, const SetOptions& options,
                                             std::string_view algorithm) {
    const SetId family = family_of(id_, Origin::subset, members);
    const std::scoped_lock hold(mutex_);
    const Inheritance inheritance =
        inheritance_for(members, options, callers_.mark_child(family, members == membership_->members));
    return std::make_shared<SetHandle>(process_, mix(family, subsets_made_[family]++), std::move(members), inheritance,
                                       algorithm);
}

SetId SetHandle::begin_split(int color) {
    const std::scoped_lock hold(mutex_);
    return mix(family_of(id_, Origin::split, {color}), splits_made_++);
}

std::shared_ptr<SetHandle> SetHandle::split(SetId id, std::vector<int> members) {
    const Inheritance inheritance = inheritance_for(members, {}, {});
    return std::make_shared<SetHandle>(process_, id, std::move(members), inheritance);
}

void SetHandle::forgo_split(SetId id) const noexcept {
    if (actor_ != nullptr) process_->forgo_set(id, membership_->members);
}

std::shared_ptr<SetHandle> SetHandle::relative(Relative which) {
    const std::scoped_lock hold(mutex_);
    std::shared_ptr<SetHandle>& child = relatives_[which];
    if (child) return child;
    const Membership& view = *membership_;
    const std::vector<int>& shared = which == Relative::host ? view.hosts : view.local_ranks;
    std::vector<int> members;
    for (int rank = 0; rank < view.size(); ++rank) {
        if (shared[rank] == shared[view.rank]) members.push_back(view.members[rank]);
    }
    const SetId id = mix(family_of(id_, Origin::relative, members), static_cast<std::uint64_t>(which));
    const Inheritance inheritance = inheritance_for(members, {}, callers_.inherited());
    return child = std::make_shared<SetHandle>(process_, id, std::move(members), inheritance);
}

}  // namespace tutti::detail
