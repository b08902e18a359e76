// The functions of tutti.h that describe sets, make them, and recover from their failure.
#include <tutti/tutti.h>
#include <tutti/detail/device_calls.hpp>

#include <functional>
#include <span>

#include "api/c/arguments.hpp"
#include "api/c/handles.hpp"
#include "device/device.hpp"

namespace tutti::detail::c {

namespace {

/// Runs a C function that writes `get(ProcessSet)` to `result`, the parameter of that name.
template <class T, class Get>
tutti_status query(std::string_view function, const tutti_set* set, T* result, std::string_view parameter,
                   const Get& get) noexcept {
    return guarded(function, [&] {
        const ProcessSet& asked = set_of(set);
        T& place = required(result, parameter);
        place = std::invoke(get, asked);
    });
}

template <class Make>
tutti_status derive(std::string_view function, const tutti_set* set, tutti_set** result, std::string_view parameter,
                    const Make& make) {
    return query(function, set, result, parameter,
                 [&](const ProcessSet& parent) { return new tutti_set{std::invoke(make, parent)}; });
}

SetOptions set_options_of(const tutti_set_options* options) {
    if (options == nullptr) return {};
    return {options->lanes, switch_of(options->hierarchical, "hierarchical"),
            switch_of(options->reproducible, "reproducible"),
            switch_of(options->rounds_on_each_host, "rounds_on_each_host"),
            switch_of(options->high_priority, "high_priority")};
}

std::span<const int> ranks_at(const int* ranks, std::size_t count, const ProcessSet& set) {
    if (count == 0) return {};
    if (count > set.members().size())
        refuse_number("count", static_cast<long long>(count), "a number of ranks that the set has");
    return {&required(ranks, "ranks"), count};
}

}  // namespace

std::optional<bool> switch_of(tutti_switch value, std::string_view field) {
    if (value == TUTTI_DEFAULT) return std::nullopt;
    if (value != TUTTI_ON && value != TUTTI_OFF) refuse_number(field, value, "TUTTI_ON, TUTTI_OFF or TUTTI_DEFAULT");
    return value == TUTTI_ON;
}

}  // namespace tutti::detail::c

using namespace tutti::detail::c;
using tutti::ProcessSet;

void tutti_set_destroy(tutti_set** set) {
    if (set != nullptr) delete std::exchange(*set, nullptr);
}

tutti_status tutti_rank(const tutti_set* set, int* rank) {
    return query(__func__, set, rank, "rank", &ProcessSet::rank);
}

tutti_status tutti_size(const tutti_set* set, int* size) {
    return query(__func__, set, size, "size", &ProcessSet::size);
}

tutti_status tutti_included(const tutti_set* set, bool* is_member) {
    return query(__func__, set, is_member, "is_member", &ProcessSet::included);
}

tutti_status tutti_members(const tutti_set* set, const int** world_ranks) {
    return query(__func__, set, world_ranks, "world_ranks", [](const ProcessSet& on) { return on.members().data(); });
}

tutti_status tutti_rank_of(const tutti_set* set, int world_rank, int* rank) {
    return query(__func__, set, rank, "rank", [&](const ProcessSet& on) { return on.rank_of(world_rank); });
}

tutti_status tutti_host_count(const tutti_set* set, int* count) {
    return query(__func__, set, count, "count", &ProcessSet::host_count);
}

tutti_status tutti_host_index(const tutti_set* set, int* index) {
    return query(__func__, set, index, "index", &ProcessSet::host_index);
}

tutti_status tutti_local_rank(const tutti_set* set, int* rank) {
    return query(__func__, set, rank, "rank", &ProcessSet::local_rank);
}

tutti_status tutti_local_size(const tutti_set* set, int* size) {
    return query(__func__, set, size, "size", &ProcessSet::local_size);
}

tutti_status tutti_lanes(const tutti_set* set, int* lanes) {
    return query(__func__, set, lanes, "lanes", &ProcessSet::lanes);
}

tutti_status tutti_subset(const tutti_set* set, const int* ranks, size_t count, const tutti_set_options* options,
                          tutti_set** subset) {
    return derive(__func__, set, subset, "subset",
                  [&](const ProcessSet& on) { return on.subset(ranks_at(ranks, count, on), set_options_of(options)); });
}

tutti_status tutti_ordered_subset(const tutti_set* set, const int* ranks, size_t count,
                                  const tutti_set_options* options, tutti_set** subset) {
    return derive(__func__, set, subset, "subset", [&](const ProcessSet& on) {
        return on.ordered_subset(ranks_at(ranks, count, on), set_options_of(options));
    });
}

tutti_status tutti_duplicate(const tutti_set* set, const tutti_set_options* options, tutti_set** duplicate) {
    return derive(__func__, set, duplicate, "duplicate",
                  [&](const ProcessSet& on) { return on.duplicate(set_options_of(options)); });
}

tutti_status tutti_host_set(const tutti_set* set, tutti_set** host) {
    return derive(__func__, set, host, "host", &ProcessSet::host_set);
}

tutti_status tutti_cross_host_set(const tutti_set* set, tutti_set** across) {
    return derive(__func__, set, across, "across", &ProcessSet::cross_host_set);
}

tutti_status tutti_split(const tutti_set* set, int color, int key, tutti_set** part, const tutti_options* options,
                         tutti_future** future) {
    return start(__func__, set, part, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(part, "part");
        return on.split(color, key, call.options(), call.where());
    });
}

tutti_status tutti_abort(const tutti_set* set, const char* reason) {
    return guarded(__func__, [&] { set_of(set).abort(reason != nullptr ? reason : "no reason was given"); });
}

tutti_status tutti_failed(const tutti_set* set, bool* has_failed) {
    return query(__func__, set, has_failed, "has_failed", &ProcessSet::failed);
}

tutti_status tutti_check(const tutti_set* set) {
    return guarded(__func__, [&] {
        if (const std::optional<tutti::Error> error = set_of(set).error()) throw tutti::Error(*error);
    });
}

tutti_status tutti_when_failed(const tutti_set* set, const tutti_options* options, tutti_future** future) {
    return start(__func__, set, options, future, [](const ProcessSet& on, const Arguments& call) {
        // This is no `Refusal`, since no other member waits for the call.
        if (const auto timeout = call.options().timeout; timeout.count() != 0 && timeout != tutti::forever) {
            throw tutti::Error(tutti::Errc::invalid_argument,
                               "tutti_when_failed was given a `timeout_ms`, but has no deadline: use tutti_wait_for");
        }
        return on.when_failed(call.where());
    });
}

tutti_status tutti_shrink(const tutti_set* set, tutti_set** survivors, const tutti_options* options,
                          tutti_future** future) {
    return start(__func__, set, survivors, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(survivors, "survivors");
        return on.shrink(call.options(), call.where());
    });
}

tutti_status tutti_admit(const tutti_set* set, int at_least, tutti_set** grown, const tutti_options* options,
                         tutti_future** future) {
    return start(__func__, set, grown, options, future, [&](const ProcessSet& on, const Arguments& call) {
        required(grown, "grown");
        const tutti::Options common = call.options();
        return on.admit({at_least, common.name, common.timeout}, call.where());
    });
}

tutti_status tutti_newcomers(const tutti_set* set, int* count) {
    return query(__func__, set, count, "count", &ProcessSet::newcomers);
}

tutti_status tutti_select_device(const tutti_set* set, int* device) {
    return query(__func__, set, device, "device", [](const ProcessSet& asked) {
        return tutti::detail::select_device(asked, tutti::detail::gpu::default_platform_number);
    });
}
