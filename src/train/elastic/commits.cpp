#include "train/elastic/commits.hpp"

#include <tutti/cuda.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <functional>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "train/checkpoint/state.hpp"

namespace tutti::train::detail {

namespace {

struct HeldCommits {
    std::vector<std::pair<std::uint64_t, std::int64_t>> commits;  ///< Numbers and steps.
    bool has_begun = false;
    bool is_newcomer = false;
};

void tutti_serialize(auto& archive, HeldCommits& held) { archive(held.commits, held.has_begun, held.is_newcomer); }

void log_resumption(const ProcessSet& set, std::string_view origin, std::int64_t step, std::string_view reason = {}) {
    if (set.rank() != 0) return;
    tutti::detail::log_warning(fmt::format("training goes on with {} from the {} of step {}{}{}",
                                           tutti::detail::ranks_text(set.members()), origin, step,
                                           reason.empty() ? "" : ", since ", reason));
}

}  // namespace

Task<std::int64_t> Commits::restore(ProcessSet set, const Checkpoint& state, std::filesystem::path folder,
                                    std::int64_t first_step) {
    if (state.state_->set.members() != set.members()) {
        throw Error(Errc::invalid_argument,
                    "restore() was given a Trainer or Checkpoint of other members; make it on the Elastic's set()");
    }
    // Each call of the body has another `Checkpoint`, which may have to replace a later step that the last one wrote.
    if (known_) state.state_->known->identities.merge(known_->identities);
    known_ = state.state_->known;

    tutti::detail::checkpoint::CheckpointCall request = state.state_->call({}, {});
    request.set = set;
    request.is_in_memory = true;
    TensorTable table = co_await gather_tensor_table(request);
    layout_ = std::make_shared<CommitLayout>(CommitLayout{set.members(), std::move(table)});
    tensors_ = std::move(request.tensors);

    const Digests unchecked;  // a program may give its state the first values only after `restore`
    const RestorePoint point = co_await choose(set);
    if (point.layout) {
        co_await fill_from(set, point);
        co_await confirm(set, point.step, unchecked);
        log_resumption(set, "commit", point.step);
        co_return point.step;
    }

    std::optional<std::int64_t> saved;
    if (!folder.empty()) saved = co_await state.load(folder);
    if (!saved && !point.problem.empty()) {
        const std::string lack = folder.empty() ? "restore() was given no folder of checkpoints"
                                                : tutti::detail::quote(folder.native()) + " has no checkpoint";
        throw Error(Errc::peer_lost, fmt::format("training cannot go on: {}, and {}", point.problem, lack));
    }
    const std::int64_t step = saved.value_or(first_step);
    copy_state();
    co_await confirm(set, step, unchecked);
    if (!point.problem.empty()) log_resumption(set, "checkpoint", step, point.problem);
    co_return step;
}

/// The newest commit that all its surviving members have, and of which no part is lost.
Task<Commits::RestorePoint> Commits::choose(ProcessSet set) {
    HeldCommits own{.commits = {}, .has_begun = has_begun_, .is_newcomer = is_newcomer_};
    for (const Commit* commit : {&confirmed_, &unconfirmed_}) {
        if (commit->number != 0) own.commits.emplace_back(commit->number, commit->step);
    }
    const std::vector<HeldCommits> all_held = co_await set.allgather_value(own, {.name = "restore"});
    std::map<std::pair<std::uint64_t, std::int64_t>, std::vector<int>, std::greater<>> holders;
    for (int rank = 0; rank < set.size(); ++rank) {
        for (const auto& commit : all_held[rank].commits) holders[commit].push_back(rank);
    }
    last_number_ = holders.empty() ? 0 : holders.begin()->first.first;

    RestorePoint point;
    for (const auto& [commit, ranks] : holders) {
        CommitLayout layout;
        if (set.rank() == ranks.front())
            layout = *(confirmed_.number == commit.first ? confirmed_ : unconfirmed_).layout;
        layout = co_await set.broadcast_value(layout, {.root = ranks.front(), .name = "restore"});
        const auto is_present = [&](int member) { return std::ranges::binary_search(set.members(), member); };
        if (std::ranges::count_if(layout.members, is_present) != std::ssize(ranks)) continue;
        point.problem = lost_part(layout, set.members());
        if (!point.problem.empty()) continue;
        std::tie(point.number, point.step) = commit;
        point.layout = std::move(layout);
        co_return point;
    }
    if (point.problem.empty()) point.problem = "all ranks that held the last commit are lost";
    if (std::ranges::none_of(all_held, &HeldCommits::has_begun) &&
        !std::ranges::all_of(all_held, &HeldCommits::is_newcomer))
        point.problem.clear();
    co_return point;
}

/// The state is put together in the spare commit, which it is about to become.
Task<> Commits::fill_from(ProcessSet set, const RestorePoint& point) {
    const std::vector<StateTransfer> planned = plan_transfers(*point.layout, *layout_, set.rank());
    if (unconfirmed_.number == point.number) std::swap(confirmed_, unconfirmed_);
    clear_unconfirmed();

    std::vector<Future<>> transfers;
    for (const StateTransfer& transfer : planned) {
        const auto source = [&] {
            return std::span(confirmed_.parts[transfer.tensor]).subspan(transfer.from_offset, transfer.bytes);
        };
        const auto target = [&] {
            return std::span(unconfirmed_.parts[transfer.tensor]).subspan(transfer.to_offset, transfer.bytes);
        };
        const MessageOptions options{.name = tensors_[transfer.tensor].description.name};
        if (transfer.from == transfer.to) {
            std::ranges::copy(source(), target().begin());
        } else if (transfer.from == set.rank()) {
            transfers.push_back(set.send(source(), transfer.to, options));
        } else {
            transfers.push_back(set.receive(target(), transfer.from, options));
        }
    }
    co_await when_all(transfers);
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        cuda::copy(unconfirmed_.parts[index], tensors_[index].buffer);
}

Task<> Commits::commit(ProcessSet set, std::int64_t step) {
    copy_state();
    const Digests digests(tensors_, unconfirmed_.parts);
    co_await confirm(set, step, digests);
}

void Commits::copy_state() {
    clear_unconfirmed();
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        cuda::copy(tensors_[index].buffer, unconfirmed_.parts[index]);
}

void Commits::clear_unconfirmed() {
    unconfirmed_.number = 0;
    unconfirmed_.parts.resize(tensors_.size());
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        unconfirmed_.parts[index].resize(tensors_[index].buffer.count() * tensors_[index].buffer.element_size());
}

Task<> Commits::confirm(ProcessSet set, std::int64_t step, const Digests& digests) {
    unconfirmed_.number = ++last_number_;
    unconfirmed_.step = step;
    unconfirmed_.layout = layout_;
    const std::pair own(step, digests.summary());
    const auto all = co_await set.allgather_value(own, {.name = "commit"});
    const std::uint64_t number = std::exchange(unconfirmed_.number, 0);
    std::vector<Digests::Summary> summaries;
    for (int rank = 0; rank < set.size(); ++rank) {
        summaries.push_back(all[rank].second);
        if (all[rank].first == all[0].first) continue;
        const std::vector blamed{set.members()[0], set.members()[rank]};
        throw Error(Errc::mismatch,
                    fmt::format("rank {} commits step {}, but rank {} step {}", blamed[0], all[0].first, blamed[1],
                                all[rank].first),
                    blamed);
    }
    co_await digests.compare(set, summaries, step);
    unconfirmed_.number = number;
    std::swap(confirmed_, unconfirmed_);
    unconfirmed_.number = 0;
    has_begun_ = true;
}

}  // namespace tutti::train::detail
