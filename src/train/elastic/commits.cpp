#include "train/elastic/commits.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "base/log.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"
#include "train/checkpoint/state.hpp"
#include "train/elastic/backups.hpp"

namespace tutti::train::detail {

namespace {

struct HeldCommits {
    std::vector<std::pair<std::uint64_t, std::int64_t>> commits;  ///< Numbers and steps.
    bool has_begun = false;
    bool is_newcomer = false;
};

void tutti_serialize(auto& archive, HeldCommits& held) { archive(held.commits, held.has_begun, held.is_newcomer); }

/// By tensor, in bytes, and zero for one that is not a shard.
std::vector<std::size_t> shard_sizes(const std::vector<tutti::detail::checkpoint::Description>& tensors) {
    std::vector<std::size_t> sizes;
    for (const auto& tensor : tensors) {
        const bool is_shard = tensor.distribution == Distribution::shard;
        sizes.push_back(is_shard ? tutti::detail::checkpoint::byte_count(tensor.type, tensor.shape) : 0);
    }
    return sizes;
}

void log_resumption(const ProcessSet& set, std::string_view origin, std::int64_t step, std::string_view reason = {}) {
    if (set.rank() != 0) return;
    tutti::detail::log_warning_and_flush(fmt::format("training goes on with {} from the {} of step {}{}{}",
                                                     tutti::detail::ranks_text(set.members()), origin, step,
                                                     reason.empty() ? "" : ", since ", reason));
}

}  // namespace

Task<std::optional<std::int64_t>> Commits::restore(ProcessSet set, const Checkpoint& state,
                                                   std::filesystem::path folder, std::int64_t first_step) {
    if (state.state_->set.members() != set.members()) {
        throw_invalid("restore() was given a Trainer or Checkpoint of other members; make it on the Elastic's set()");
    }
    // Each call of the body has another `Checkpoint`, which may have to replace a later step that the last one wrote.
    if (known_) state.state_->known->merge(*known_);
    known_ = state.state_->known;

    tutti::detail::checkpoint::CheckpointCall call = state.state_->call("cannot restore the state");
    call.set = set;
    const MemberReport report = report_on_call(call);
    TensorTable table = co_await gather_tensor_table(call, report);
    const std::vector<int> hosts = co_await set.allgather_value(set.host_index(), {.name = "restore"});
    layout_ =
        std::make_shared<CommitLayout>(CommitLayout{set.members(), std::move(table), choose_backup_holders(hosts)});
    tensors_ = std::move(call.tensors);

    // The tensors are not compared here, since a program may give them their first values only after `restore`.
    const RestorePoint point = co_await choose(set);
    if (point.layout) {
        co_await fill_from(set, point);
        co_await confirm(set, point.step, false);
        log_resumption(set, "commit", point.step);
        co_return point.step;
    }

    std::optional<std::int64_t> saved;
    if (!folder.empty()) saved = co_await state.load(folder);
    if (!saved && !point.problem.empty()) {
        const std::string lack = folder.empty() ? "restore() was given no folder of checkpoints"
                                                : quote(folder.native()) + " has no checkpoint";
        throw Error(Errc::peer_lost, fmt::format("training cannot go on: {}, and {}", point.problem, lack));
    }
    const std::int64_t step = saved.value_or(first_step);
    copy_state();
    co_await confirm(set, step, false);
    if (!point.problem.empty()) log_resumption(set, "checkpoint", step, point.problem);
    co_return saved;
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
        const auto is_present = [&](int member) { return tutti::detail::has_rank(set.members(), member); };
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

/// The state is put together in the unconfirmed commit, which it is about to become.
Task<> Commits::fill_from(ProcessSet set, const RestorePoint& point) {
    const std::vector<StateTransfer> planned = plan_transfers(*point.layout, *layout_, set.rank());
    if (unconfirmed_.number == point.number) std::swap(confirmed_, unconfirmed_);
    clear_unconfirmed();

    std::vector<bool> is_filled(tensors_.size());
    std::vector<Future<>> transfers;
    for (const StateTransfer& transfer : planned) {
        const auto source = [&] {
            const HostCopies& copies =
                transfer.backup_of ? confirmed_.backups.at(*transfer.backup_of) : confirmed_.parts;
            return copies[transfer.tensor].subspan(transfer.from_offset, transfer.bytes);
        };
        const auto target = [&] {
            is_filled[transfer.tensor] = true;
            return unconfirmed_.parts[transfer.tensor].subspan(transfer.to_offset, transfer.bytes);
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
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
        if (is_filled[index]) {
            tutti::detail::device_memory::copy(unconfirmed_.parts[index], tensors_[index].buffer);
        } else {
            tutti::detail::device_memory::copy(tensors_[index].buffer, unconfirmed_.parts[index]);
        }
    }
}

Task<> Commits::commit(ProcessSet set, std::int64_t step) {
    copy_state();
    co_await confirm(set, step, true);
}

void Commits::copy_state() {
    clear_unconfirmed();
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        tutti::detail::device_memory::copy(tensors_[index].buffer, unconfirmed_.parts[index]);
}

void Commits::clear_unconfirmed() {
    unconfirmed_.number = 0;
    std::vector<std::size_t> sizes;
    for (const Tensor& tensor : tensors_) sizes.push_back(bytes_of(tensor));
    unconfirmed_.parts.resize(sizes);
}

/// A collective. Sends the shards of the unconfirmed commit to their backup, and fills that commit's backups.
Task<> Commits::exchange_backups(ProcessSet set) {
    const std::vector<int>& holders = layout_->backup_holders;
    const int rank = set.rank();
    std::erase_if(unconfirmed_.backups,
                  [&](const auto& backup) { return backup.first >= set.size() || holders[backup.first] != rank; });
    const auto is_shard = [](const Tensor& tensor) { return tensor.description.distribution == Distribution::shard; };
    if (set.size() == 1 || std::ranges::none_of(tensors_, is_shard)) {
        unconfirmed_.backups.clear();
        co_return;
    }

    // Without a collective, a member that does not commit would be no mismatch, and the others would wait for it.
    Future<bool> all_commit = set.all(true, {.name = "commit"});
    std::vector<Future<>> transfers;
    for (int owner = 0; owner < set.size(); ++owner) {
        if (holders[owner] != rank) continue;
        const std::vector<std::size_t> sizes = shard_sizes(layout_->table[owner]);
        HostCopies& backup = unconfirmed_.backups[owner];
        backup.resize(sizes);
        for (std::size_t index = 0; index < sizes.size(); ++index) {
            if (sizes[index] > 0)
                transfers.push_back(set.receive(backup[index], owner, {.name = tensors_[index].description.name}));
        }
    }
    const std::vector<std::size_t> own_sizes = shard_sizes(layout_->table[rank]);
    for (std::size_t index = 0; index < own_sizes.size(); ++index) {
        if (own_sizes[index] > 0)
            transfers.push_back(
                set.send(unconfirmed_.parts[index], holders[rank], {.name = tensors_[index].description.name}));
    }
    std::ignore = co_await all_commit;
    co_await when_all(transfers);
}

/// By their sets of sharers. Structs are left out, since their padding may differ between equal values.
KeyedValues Commits::hash_shared_tensors() const {
    KeyedValues hashes;
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
        const auto& [tensor, buffer] = tensors_[index];
        if (tensor.distribution != Distribution::shared || buffer.type() == ElementType::opaque) continue;
        const std::span<const std::byte> bytes = unconfirmed_.parts[index];
        const auto hash = std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
        hashes[tensor.sharers.fingerprint].emplace_back(
            fmt::format("the hash of {}, which rank {} shares,", quote(tensor.name),
                        layout_->members[tensor.sharers.first]),
            fmt::format("{:x}", hash));
    }
    return hashes;
}

Task<> Commits::confirm(ProcessSet set, std::int64_t step, bool compares_tensors) {
    const Agreement agreement{set, "commit", "the state cannot be committed",
                              "commit at the same steps, add all state that the update keeps, and add as a member's "
                              "own whatever differs on purpose"};
    co_await exchange_backups(set);
    KeyedValues values;
    if (compares_tensors) values = hash_shared_tensors();
    values[0].emplace_back("the step", fmt::to_string(step));
    unconfirmed_.number = ++last_number_;
    unconfirmed_.step = step;
    unconfirmed_.layout = layout_;
    co_await agreement.require_equal(values, [this] { unconfirmed_.number = 0; });
    std::swap(confirmed_, unconfirmed_);
    unconfirmed_.number = 0;
    has_begun_ = true;
}

}  // namespace tutti::train::detail
