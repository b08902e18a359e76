#include <tutti/train/checkpoint.hpp>

#include <algorithm>
#include <functional>

#include "base/ranks.hpp"
#include "base/text.hpp"
#include "train/checkpoint/state.hpp"
#include "train/common/waiting.hpp"

namespace tutti::train {

void Checkpoint::State::add(std::string_view name, const Buffer& buffer,
                            const std::function<void(parts::Description&)>& refine) try {
    try {
        parts::Description description = parts::describe_tensor(name, buffer);
        refine(description);
        if (!tensors.emplace(name, parts::Tensor{std::move(description), buffer}).second)
            detail::throw_invalid("it was added twice");
        // The program may have added the memory of a trainer's own state, such as an optimiser's, as well.
        if (!name.starts_with(parts::trainer_prefix)) ranges.add(buffer, detail::quote(name), "add each buffer once");
    } catch (const Error& error) {
        if (!problem.empty()) return;
        problem = fmt::format("{} cannot be used: {}", detail::quote(name.substr(0, 100)), error.what());
    }
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

parts::Sharers Checkpoint::State::summarize(const ProcessSet& sharers) const {
    std::uint64_t fingerprint = 0xcbf29ce484222325;  // FNV-1a
    int first = set.size();
    for (const int member : tutti::detail::ascending(sharers.members())) {
        if (!tutti::detail::has_rank(set.members(), member))
            detail::throw_invalid("its sharers include rank {}, which is not in the checkpoint's set", member);
        fingerprint = (fingerprint ^ static_cast<std::uint64_t>(member)) * 0x100000001b3;
        first = std::min(first, set.rank_of(member));
    }
    return {first, sharers.size(), fingerprint};
}

parts::CheckpointCall Checkpoint::State::call(std::string title) const {
    parts::CheckpointCall made{{set, "checkpoint", std::move(title)}, {}, problem, known};
    for (const auto& [name, tensor] : tensors) made.tensors.push_back(tensor);
    return made;
}

parts::CheckpointCall Checkpoint::State::call_on_folder(std::string_view action,
                                                        const std::filesystem::path& folder) const {
    parts::CheckpointCall made =
        call(fmt::format("cannot {} checkpoint in {}", action, detail::quote(folder.native())));
    made.folder = folder;
    if (folder.empty() && problem.empty()) made.problem = "the folder's name is empty";
    return made;
}

Checkpoint::Checkpoint(ProcessSet set) try : state_(std::make_unique<State>(State{set.duplicate(), {}, {}})) {
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}
Checkpoint::Checkpoint(Checkpoint&&) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&&) noexcept = default;
Checkpoint::~Checkpoint() = default;

void Checkpoint::add(std::string_view name, Buffer tensor) { add(name, tensor, state_->set); }

void Checkpoint::add(std::string_view name, Buffer tensor, const ProcessSet& sharers) {
    state_->add(name, tensor, [&](parts::Description& description) {
        if (!sharers.included()) return;
        description.distribution = parts::Distribution::shared;
        description.sharers = state_->summarize(sharers);
    });
}

void Checkpoint::add_own(std::string_view name, Buffer tensor) {
    state_->add(name, tensor, [](parts::Description&) {});
}

void Checkpoint::add_shard(std::string_view name, Buffer rows, std::size_t first_row, std::size_t total_rows) try {
    state_->add(name, rows, [&](parts::Description& description) {
        if (first_row > total_rows || description.shape[0] > total_rows - first_row) {
            detail::throw_invalid("its {} rows from row {} on do not lie within {}", description.shape[0], first_row,
                                  total_rows);
        }
        description.distribution = parts::Distribution::shard;
        description.first_row = first_row;
        description.total_rows = total_rows;
    });
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<> Checkpoint::save(std::filesystem::path folder, std::int64_t step, SaveOptions options) const try {
    parts::CheckpointCall call = state_->call_on_folder("save a", folder);
    call.step = step;
    call.overwrites = options.overwrite;
    if (!options.background) return parts::save(std::move(call), state_->background);
    call.title += fmt::format(" (step {}, in the background)", step);  // its error comes out of another call
    return parts::save_in_background(std::move(call), state_->background);
} catch (...) {
    detail::rethrow_for(state_->set);
}

Task<> Checkpoint::finish_saving() const { return parts::finish(state_->background); }

Task<std::optional<std::int64_t>> Checkpoint::load(std::filesystem::path folder) const try {
    return parts::load(state_->call_on_folder("load the", folder), state_->background);
} catch (...) {
    detail::rethrow_for(state_->set);
}

}  // namespace tutti::train
