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

struct Stock {
    std::vector<std::pair<std::uint64_t, std::int64_t>> commits;  ///< Numbers and steps.
    bool has_begun = false;
    bool is_newcomer = false;
};

void tutti_serialize(auto& archive, Stock& stock) { archive(stock.commits, stock.has_begun, stock.is_newcomer); }

void tell(const ProcessSet& set, std::string_view origin, std::int64_t step, std::string_view reason = {}) {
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
    if (provenance_) state.state_->provenance->identities.merge(provenance_->identities);
    provenance_ = state.state_->provenance;

    tutti::detail::checkpoint::Request request = state.state_->request({}, {});
    request.set = set;
    request.is_in_memory = true;
    Census census = co_await take_census(request);
    roll_ = std::make_shared<Roll>(Roll{set.members(), std::move(census)});
    tensors_ = std::move(request.tensors);

    const Digests unchecked;  // a program may give its state the first values only after `restore`
    const Choice choice = co_await choose(set);
    if (choice.roll) {
        co_await fill_from(set, choice);
        co_await confirm_spare(set, choice.step, unchecked);
        tell(set, "commit", choice.step);
        co_return choice.step;
    }

    std::optional<std::int64_t> saved;
    if (!folder.empty()) saved = co_await state.load(folder);
    if (!saved && !choice.obstacle.empty()) {
        const std::string lack = folder.empty() ? "restore() was given no folder of checkpoints"
                                                : tutti::detail::quote(folder.native()) + " has no checkpoint";
        throw Error(Errc::peer_lost, fmt::format("training cannot go on: {}, and {}", choice.obstacle, lack));
    }
    const std::int64_t step = saved.value_or(first_step);
    fill_spare();
    co_await confirm_spare(set, step, unchecked);
    if (!choice.obstacle.empty()) tell(set, "checkpoint", step, choice.obstacle);
    co_return step;
}

/// The newest commit that all its surviving members have, and of which no part is lost.
Task<Commits::Choice> Commits::choose(ProcessSet set) {
    Stock own{.commits = {}, .has_begun = has_begun_, .is_newcomer = is_newcomer_};
    for (const Commit* commit : {&kept_, &spare_}) {
        if (commit->number != 0) own.commits.emplace_back(commit->number, commit->step);
    }
    const std::vector<Stock> stocks = co_await set.allgather_value(own, {.name = "restore"});
    std::map<std::pair<std::uint64_t, std::int64_t>, std::vector<int>, std::greater<>> holders;
    for (int rank = 0; rank < set.size(); ++rank) {
        for (const auto& commit : stocks[rank].commits) holders[commit].push_back(rank);
    }
    last_number_ = holders.empty() ? 0 : holders.begin()->first.first;

    Choice choice;
    for (const auto& [commit, ranks] : holders) {
        Roll roll;
        if (set.rank() == ranks.front()) roll = *(kept_.number == commit.first ? kept_ : spare_).roll;
        roll = co_await set.broadcast_value(roll, {.root = ranks.front(), .name = "restore"});
        const auto is_present = [&](int member) { return std::ranges::binary_search(set.members(), member); };
        if (std::ranges::count_if(roll.members, is_present) != std::ssize(ranks)) continue;
        choice.obstacle = lost_part(roll, set.members());
        if (!choice.obstacle.empty()) continue;
        std::tie(choice.number, choice.step) = commit;
        choice.roll = std::move(roll);
        co_return choice;
    }
    if (choice.obstacle.empty()) choice.obstacle = "all ranks that held the last commit are lost";
    if (std::ranges::none_of(stocks, &Stock::has_begun) && !std::ranges::all_of(stocks, &Stock::is_newcomer))
        choice.obstacle.clear();
    co_return choice;
}

/// The state is put together in the spare commit, which it is about to become.
Task<> Commits::fill_from(ProcessSet set, const Choice& choice) {
    const std::vector<Route> routes = plan_routes(*choice.roll, *roll_, set.rank());
    if (spare_.number == choice.number) std::swap(kept_, spare_);
    clear_spare();

    std::vector<Future<>> transfers;
    for (const Route& route : routes) {
        const auto source = [&] {
            return std::span(kept_.parts[route.tensor]).subspan(route.from_offset, route.bytes);
        };
        const auto target = [&] { return std::span(spare_.parts[route.tensor]).subspan(route.to_offset, route.bytes); };
        const MessageOptions options{.name = tensors_[route.tensor].description.name};
        if (route.from == route.to) {
            std::ranges::copy(source(), target().begin());
        } else if (route.from == set.rank()) {
            transfers.push_back(set.send(source(), route.to, options));
        } else {
            transfers.push_back(set.receive(target(), route.from, options));
        }
    }
    co_await when_all(transfers);
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        cuda::copy(spare_.parts[index], tensors_[index].buffer);
}

Task<> Commits::commit(ProcessSet set, std::int64_t step) {
    fill_spare();
    const Digests digests(tensors_, spare_.parts);
    co_await confirm_spare(set, step, digests);
}

void Commits::fill_spare() {
    clear_spare();
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        cuda::copy(tensors_[index].buffer, spare_.parts[index]);
}

void Commits::clear_spare() {
    spare_.number = 0;
    spare_.parts.resize(tensors_.size());
    for (std::size_t index = 0; index < tensors_.size(); ++index)
        spare_.parts[index].resize(tensors_[index].buffer.count() * tensors_[index].buffer.element_size());
}

Task<> Commits::confirm_spare(ProcessSet set, std::int64_t step, const Digests& digests) {
    spare_.number = ++last_number_;
    spare_.step = step;
    spare_.roll = roll_;
    const std::pair own(step, digests.summary());
    const auto all = co_await set.allgather_value(own, {.name = "commit"});
    const std::uint64_t number = std::exchange(spare_.number, 0);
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
    spare_.number = number;
    std::swap(kept_, spare_);
    spare_.number = 0;
    has_begun_ = true;
}

}  // namespace tutti::train::detail
