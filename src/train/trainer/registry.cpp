#include "train/trainer/registry.hpp"

#include <tutti/when_all.hpp>

#include <algorithm>
#include <numeric>

#include "base/ranks.hpp"
#include "train/checkpoint/tensor.hpp"
#include "train/common/errors.hpp"
#include "train/trainer/numbers.hpp"
#include "train/trainer/strategy_checks.hpp"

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

void check_strategy_fits(const ParameterEntry& entry, const Strategy& strategy, int members) {
    const std::string name = quote(entry.name);
    if (entry.sparse && strategy.mixed_precision && entry.value.element_size() == 2)
        throw_invalid("parameter {} is sparse and has 16 bits, which conflicts with the strategy's `mixed_precision`",
                      name);
    if (entry.is_local) return;
    if (entry.value.type() == ElementType::float64 && !entry.sparse && quantized_bits(strategy) > 0)
        throw_invalid("parameter {} is float64, which conflicts with the strategy's `compression`: that sums in float",
                      name);
    if (!strategy.outer) return;
    if (std::ssize(entry.sharers) != members)
        throw_invalid("parameter {} has a set of its own, which conflicts with the strategy's `outer`", name);
    if (entry.value.type() == ElementType::float64)
        throw_invalid("parameter {} is float64, which conflicts with the strategy's `outer`: that computes in float",
                      name);
}

std::string trainer_name(std::string_view name) {
    return fmt::format("{}{}", tutti::detail::checkpoint::trainer_prefix, name);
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

/// Shares begin where vector instructions do. For the norm to have the same bits as without sharding, they must also be
/// whole pieces of its sum.
void Registry::choose_share(ParameterEntry& entry) const {
    if (strategy_.sharding != Sharding::none && entry.is_common) {
        const bool keeps_norm = strategy_.clip_norm && set_.is_reproducible();
        entry.division = Division{entry.value.count(), keeps_norm ? tutti::detail::device_arithmetic::piece_length : 64,
                                  set_.members().size(), turn_};
        const Share share = entry.division->share_of(set_.rank());
        entry.offset = share.offset;
        entry.weights = entry.value.slice(share.offset, share.count);
    }
    if (!strategy_.mixed_precision || entry.value.element_size() != 2) return;
    Storage master = allocate_beside(entry.value, ElementType::float32, entry.weights.count());
    convert(master.buffer, entry.weights);
    entry.weights = Buffer(master.buffer, entry.weights.shape());
    entry.master_memory = std::move(master.memory);
    entry.states.emplace_back(trainer_name(entry.name + "/master weights"), entry.weights);
}

void Registry::take_given_gradient(ParameterEntry& entry, const Buffer& gradient) {
    const Buffer& value = entry.value;
    check_tensor("the gradient of", entry.name, gradient);
    if ((gradient.type() != value.type() && gradient.type() != entry.weights.type()) ||
        gradient.count() != value.count()) {
        throw_invalid("parameter {} has {} {} elements, but its gradient {} {}", quote(entry.name), value.count(),
                      name_of(value.type()), gradient.count(), name_of(gradient.type()));
    }
    if (entry.copies_gradient() && gradient.on_device() != value.on_device()) {
        throw_invalid("parameter {} is sharded or has master weights, so its gradient must be on the {} too",
                      quote(entry.name), value.on_device() ? "device" : "host");
    }
    (entry.copies_gradient() ? entry.given_pass_gradient : entry.gradient) = gradient;
}

ParameterEntry& Registry::add(std::string_view name, Buffer value, const ParameterOptions& options) {
    check_name(name);
    check_value(name, value);
    ParameterEntry entry{.owner = this,
                         .index = entries_.size(),
                         .name = std::string(name),
                         .value = value,
                         .group = std::string(options.group),
                         .sharers = sharers_for(name, options),
                         .given_set = options.set,
                         .is_local = options.local};
    if (options.sparse) entry.sparse = sparse_rows_for(name, value, options, strategy_.op);
    entry.is_common = !entry.sparse && std::ssize(entry.sharers) == set_.size();
    check_strategy_fits(entry, strategy_, set_.size());
    choose_share(entry);
    if (options.gradient) take_given_gradient(entry, *options.gradient);
    const auto grouped = first_of_group_.find(options.group);
    if (grouped != first_of_group_.end() && grouped->second->sharers != entry.sharers)
        throw_invalid("parameters {} and {} are in one group, but have different sets", quote(grouped->second->name),
                      quote(name));
    reserve("parameter", name, value, options.gradient);
    ParameterEntry& added = entries_.emplace_back(std::move(entry));
    if (added.division) turn_ = added.division->next_turn();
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
    if (entry.division && state.count() != entry.weights.count()) {
        throw_invalid(
            "state {} has {} elements, but under `sharding` it must have the {} of this member's share(); state that "
            "all members have alike is added without a parameter",
            quote(whole), state.count(), entry.weights.count());
    }
    const bool takes_shape = entry.division || (state.count() == entry.value.count() &&
                                                (entry.shard_of != nullptr || state.shape().extents().empty()));
    reserve("state", whole, state);
    entry.states.emplace_back(whole, takes_shape ? Buffer(state, entry.weights.shape()) : state);
}

void Registry::add_state(std::string_view name, Buffer state, bool is_own) {
    check_name(name);
    check_tensor("state", name, state);
    reserve("state", name, state);
    states_.push_back({std::string(name), state, is_own});
}

ParameterEntry& Registry::add_adapted(std::string_view name, Buffer value) {
    ParameterEntry& entry = add(name, value, {});
    entry.is_reduced_in_backward = shows_combined_gradients(strategy_);
    return entry;
}

void Registry::add_module_state(std::string_view name, Buffer state) {
    add_state(name, state, false);
    states_.back().is_of_module = true;
}

void Registry::check_owns(const ParameterEntry& entry) const {
    if (entry.owner != this) throw_invalid("parameter {} belongs to another trainer", quote(entry.name));
}

void Registry::add_trainer_state(std::string_view name, Buffer state) {
    std::string whole = trainer_name(name);
    check_tensor("state", whole, state);
    if (!names_.insert(whole).second) return;  // by a start that failed
    states_.push_back({std::move(whole), state, strategy_.mode == Mode::local_sgd});
}

void Registry::add_trainer_state(ParameterEntry& entry, std::string_view name, Buffer state) {
    std::string whole = trainer_name(name);
    check_tensor("state", whole, state);
    if (names_.insert(whole).second) entry.states.emplace_back(std::move(whole), state);
}

Task<> Registry::copy_shared(Source source, Copied copied) const {
    std::vector<Future<>> copies;
    for (const ParameterEntry& entry : entries_) {
        const std::optional<int> root =
            copied.parameters && entry.sharer_set != nullptr ? source(entry.sharers) : std::nullopt;
        if (!root) continue;
        copies.push_back(entry.sharer_set->set.broadcast(entry.value, {.root = *root, .name = entry.name}));
        if (entry.division) continue;
        for (const auto& [name, state] : entry.states)
            copies.push_back(entry.sharer_set->set.broadcast(state, {.root = *root, .name = name}));
    }
    const std::optional<int> root = source(all_ranks());
    for (const State& state : states_) {
        if (root && !state.is_own && (copied.module_state || !state.is_of_module))
            copies.push_back(set_.broadcast(state.buffer, {.root = *root, .name = state.name}));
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
        for (const auto& [name, state] : entry.states) {
            if (entry.division) checkpoint.add_shard(name, state, entry.offset, entry.value.count());
            if (!entry.division) add_alike(name, state);
        }
        if (!entry.residual) continue;
        checkpoint.add_own(fmt::format("{}gradient/{}", tutti::detail::checkpoint::feedback_prefix, entry.name),
                           entry.residual->buffer);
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
