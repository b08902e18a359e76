#include "train/trainer/registry.hpp"

#include <tutti/when_all.hpp>

#include <algorithm>
#include <numeric>

#include "base/ranks.hpp"
#include "train/checkpoint/tensor.hpp"
#include "train/common/errors.hpp"
#include "train/trainer/numbers.hpp"

namespace tutti::train::detail {

namespace {

constexpr std::size_t longest_name = 256;

void check_tensor(std::string_view role, std::string_view name, const Buffer& buffer) {
    if (const char* problem = tutti::detail::view_of(buffer).problem)
        throw_invalid("{} {} is a tensor that {}", role, quote(name), problem);
}

void check_value(std::string_view name, const Buffer& value) {
    check_tensor("parameter", name, value);
    if (!is_floating(value.type()))
        throw_invalid("parameter {} has {} elements, but it needs a floating type that is real and has 16 bits or more",
                      quote(name), name_of(value.type()));
    if (value.data() == nullptr && value.count() > 0) throw_invalid("parameter {} is null", quote(name));
    const auto extents = value.shape().extents();
    if (!extents.empty() &&
        std::reduce(extents.begin(), extents.end(), std::size_t{1}, std::multiplies()) != value.count())
        throw_invalid("parameter {} has {} elements but the shape {}", quote(name), value.count(),
                      fmt::join(extents, "x"));
}

SparseRows sparse_rows_for(std::string_view name, const Buffer& value, const ParameterOptions& options, Op op) {
    const auto extents = value.shape().extents();
    if (extents.empty()) throw_invalid("parameter {} is sparse, so it needs a shape: use shaped()", quote(name));
    if (options.gradient || !options.group.empty())
        throw_invalid("parameter {} is sparse, so it can have neither a gradient's storage nor a group", quote(name));
    if (op == Op::adasum)
        throw_invalid("parameter {} is sparse, which conflicts with the strategy's `op = adasum`", quote(name));
    return {value.type(), std::reduce(extents.begin() + 1, extents.end(), std::size_t{1}, std::multiplies())};
}

}  // namespace

void Registry::check_name(std::string_view name) const {
    if (name.empty() || name.size() > longest_name)
        throw_invalid("a name has 1 to {} bytes, not {}", longest_name, name.size());
    if (names_.contains(name)) throw_invalid("the name {} was given twice", quote(name));
}

void Registry::reserve(std::string_view role, std::string_view name, const Buffer& buffer,
                       const std::optional<Buffer>& gradient) {
    constexpr std::string_view advice = "add each weight once, and report the sum of the gradients of its uses";
    ranges_.add(buffer, fmt::format("{} {}", role, quote(name)), advice);
    try {
        if (gradient) ranges_.add(*gradient, "the gradient of " + quote(name), advice);
    } catch (const Error&) {
        ranges_.remove(buffer);
        throw;
    }
    names_.emplace(name);
}

std::vector<int> Registry::sharers_for(std::string_view name, const ParameterOptions& options) const {
    if (options.local && options.set) throw_invalid("parameter {} is local, so it cannot have a set", quote(name));
    const ProcessSet& chosen = options.set ? *options.set : set_;
    std::vector<int> ranks;
    for (const int member : chosen.members()) {
        if (!tutti::detail::has_rank(set_.members(), member))
            throw_invalid("the set of parameter {} has rank {}, which the trainer's lacks", quote(name), member);
        ranks.push_back(set_.rank_of(member));
    }
    if (options.local || !chosen.included()) ranks.clear();
    return tutti::detail::ascending(std::move(ranks));
}

ParameterEntry& Registry::add(std::string_view name, Buffer value, const ParameterOptions& options) {
    check_name(name);
    check_value(name, value);
    if (options.gradient) check_tensor("the gradient of", name, *options.gradient);
    ParameterEntry entry{.owner = this,
                         .index = entries_.size(),
                         .name = std::string(name),
                         .value = value,
                         .group = std::string(options.group),
                         .sharers = sharers_for(name, options),
                         .given_set = options.set,
                         .is_local = options.local,
                         .gradient = options.gradient};
    if (options.sparse) entry.sparse = sparse_rows_for(name, value, options, strategy_.op);
    if (const auto& own = options.gradient; own && (own->type() != value.type() || own->count() != value.count())) {
        throw_invalid("parameter {} has {} {} elements, but its gradient {} {}", quote(name), value.count(),
                      name_of(value.type()), own->count(), name_of(own->type()));
    }
    const auto grouped = first_of_group_.find(options.group);
    if (grouped != first_of_group_.end() && grouped->second->sharers != entry.sharers)
        throw_invalid("parameters {} and {} are in one group, but have different sets", quote(grouped->second->name),
                      quote(name));
    reserve("parameter", name, value, options.gradient);
    ParameterEntry& added = entries_.emplace_back(std::move(entry));
    if (!added.group.empty()) first_of_group_.try_emplace(added.group, &added);
    return added;
}

ParameterEntry& Registry::add(std::string_view name, Classifier& classifier) {
    const bool shards = strategy_.mode == Mode::sharded_classifier;
    if (shards ? classifier.set().members() != set_.members() : classifier.set().size() > 1) {
        throw_invalid(
            "classifier {} is sharded over {} ranks, which conflicts with the strategy's `mode`; make it on "
            "classifier_set()",
            quote(name), classifier.set().size());
    }
    if (shards && shard() != nullptr)
        throw_invalid("a trainer shards one classifier, and has {} already", quote(shard()->name));
    ParameterEntry& entry = add(
        name, shaped(classifier.parameters(), classifier.classes().count, classifier.row_length()), {.local = shards});
    if (shards) entry.shard_of = std::make_unique<SharedClassifier>(classifier);
    return entry;
}

void Registry::add_state(ParameterEntry& entry, std::string_view name, Buffer state) {
    const std::string whole = fmt::format("{}/{}", entry.name, name);
    check_name(whole);
    check_tensor("state", whole, state);
    if (entry.shard_of != nullptr && state.count() != entry.value.count())
        throw_invalid("state {} has {} elements, but its shard {}", quote(whole), state.count(), entry.value.count());
    const bool takes_shape =
        state.count() == entry.value.count() && (entry.shard_of != nullptr || state.shape().extents().empty());
    reserve("state", whole, state);
    entry.states.emplace_back(whole, takes_shape ? Buffer(state, entry.value.shape()) : state);
}

void Registry::add_state(std::string_view name, Buffer state, bool is_own) {
    check_name(name);
    check_tensor("state", name, state);
    reserve("state", name, state);
    states_.push_back({std::string(name), state, is_own});
}

ParameterEntry& Registry::add_adapted(std::string_view name, Buffer value) {
    ParameterEntry& entry = add(name, value, {});
    entry.is_reduced_in_backward = strategy_.mode != Mode::local_sgd;
    return entry;
}

void Registry::check_owns(const ParameterEntry& entry) const {
    if (entry.owner != this) throw_invalid("parameter {} belongs to another trainer", quote(entry.name));
}

void Registry::add_trainer_state(std::string_view name, Buffer state) {
    std::string whole = fmt::format("{}{}", tutti::detail::checkpoint::trainer_prefix, name);
    check_tensor("state", whole, state);
    if (!names_.insert(whole).second) return;  // by a start that failed
    states_.push_back({std::move(whole), state, strategy_.mode == Mode::local_sgd});
}

Task<> Registry::copy_shared(Source source, bool with_parameters) const {
    std::vector<Future<>> copies;
    for (const ParameterEntry& entry : entries_) {
        const std::optional<int> root =
            with_parameters && entry.sharer_set != nullptr ? source(entry.sharers) : std::nullopt;
        if (!root) continue;
        copies.push_back(entry.sharer_set->set.broadcast(entry.value, {.root = *root, .name = entry.name}));
        for (const auto& [name, state] : entry.states)
            copies.push_back(entry.sharer_set->set.broadcast(state, {.root = *root, .name = name}));
    }
    const std::optional<int> root = source(all_ranks());
    for (const State& state : states_) {
        if (root && !state.is_own) copies.push_back(set_.broadcast(state.buffer, {.root = *root, .name = state.name}));
    }
    co_await when_all(copies);
}

void Registry::add_to(Checkpoint& checkpoint) const {
    for (const ParameterEntry& entry : entries_) {
        const auto add_alike = [&](std::string_view name, const Buffer& tensor) {
            if (const auto& whole = entry.shard_of)
                return checkpoint.add_shard(name, tensor, (*whole)->classes().offset, (*whole)->options().classes);
            if (entry.is_local || strategy_.mode == Mode::local_sgd) return checkpoint.add_own(name, tensor);
            if (entry.given_set) return checkpoint.add(name, tensor, *entry.given_set);
            checkpoint.add(name, tensor);
        };
        add_alike(entry.name, entry.value);
        for (const auto& [name, state] : entry.states) add_alike(name, state);
    }
    for (const State& state : states_) {
        if (state.is_own) checkpoint.add_own(state.name, state.buffer);
        if (!state.is_own) checkpoint.add(state.name, state.buffer);
    }
}

ParameterEntry* Registry::shard() noexcept {
    const auto found =
        std::ranges::find_if(entries_, [](const ParameterEntry& entry) { return entry.shard_of != nullptr; });
    return found != entries_.end() ? &*found : nullptr;
}

}  // namespace tutti::train::detail
