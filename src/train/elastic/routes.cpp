#include "train/elastic/routes.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

using tutti::detail::quote;
using tutti::detail::checkpoint::byte_count;
using tutti::detail::checkpoint::Description;
using tutti::detail::checkpoint::Extents;
using tutti::detail::checkpoint::form_text;
using tutti::detail::checkpoint::Holding;

/// The members of a roll that have the same values, as indices into it.
using Copy = std::vector<int>;

/// In the order of their first members.
std::vector<Copy> copies_of(const Census& census, std::size_t tensor, Holding holding) {
    std::map<int, Copy> by_first;
    for (int member = 0; member < std::ssize(census); ++member) {
        const Description& held = census[member][tensor];
        if (held.holding == holding)
            by_first[holding == Holding::shared ? held.sharers.first : member].push_back(member);
    }
    std::vector<Copy> copies;
    for (auto& [first, copy] : by_first) copies.push_back(std::move(copy));
    return copies;
}

/// Of the whole tensor, if it is a shard.
std::string whole_form(const Description& tensor) {
    if (tensor.holding != Holding::shard) return form_text(tensor.type, tensor.shape);
    Extents whole = tensor.shape;
    whole[0] = tensor.total_rows;
    return "a shard of " + form_text(tensor.type, whole);
}

[[noreturn]] void throw_unlike_commit(const std::string& difference) {
    throw Error(Errc::mismatch, "cannot restore the last commit: " + difference);
}

void expect_committed_form(const Description& wanted, const Description& held) {
    if (whole_form(wanted) == whole_form(held)) return;
    throw_unlike_commit(
        fmt::format("{} is {}, but was committed as {}", quote(wanted.name), whole_form(wanted), whole_form(held)));
}

void expect_names(const Census& having, const Census& lacking, std::string_view complaint) {
    for (const Description& tensor : having[0]) {
        if (!std::ranges::binary_search(lacking[0], tensor.name, {}, &Description::name))
            throw_unlike_commit(fmt::format("{} {}", quote(tensor.name), complaint));
    }
}

class Dealer {
public:
    Dealer(const Roll& past, const Roll& present, int rank) : past_(past), present_(present), rank_(rank) {
        for (const int member : past.members) {
            const auto found = std::ranges::lower_bound(present.members, member);
            const bool is_present = found != present.members.end() && *found == member;
            ranks_.push_back(is_present ? static_cast<int>(found - present.members.begin()) : -1);
        }
    }

    /// The rows are cut anew.
    void deal_rows(std::size_t tensor) {
        for (int to = 0; to < std::ssize(present_.members); ++to) {
            const Description& wanted = present_.census[to][tensor];
            expect_committed_form(wanted, past_.census[0][tensor]);
            const std::size_t row = byte_count(wanted.type, Extents(wanted.shape.begin() + 1, wanted.shape.end()));
            for (std::size_t member = 0; member < ranks_.size(); ++member) {
                const Description& held = past_.census[member][tensor];
                const std::size_t begin = std::max(held.first_row, wanted.first_row);
                const std::size_t end = std::min(held.first_row + held.shape[0], wanted.first_row + wanted.shape[0]);
                if (begin >= end) continue;
                add({tensor, ranks_[member], to, (begin - held.first_row) * row, (begin - wanted.first_row) * row,
                     (end - begin) * row});
            }
        }
    }

    /// Copies are matched as a checkpoint matches them, except that a member keeps what was its own.
    void deal_copies(std::size_t tensor, Holding holding) {
        const std::vector<Copy> takers = copies_of(present_.census, tensor, holding);
        if (takers.empty()) return;
        std::vector<Copy> copies = copies_of(past_.census, tensor, holding);
        if (copies.empty()) copies = copies_of(past_.census, tensor, Holding::shared);
        if (copies.empty()) {
            throw_unlike_commit(quote(past_.census[0][tensor].name) +
                                " was committed in shards or as each member's own, but is not added so");
        }
        for (std::size_t position = 0; position < takers.size(); ++position) {
            for (const int to : takers[position]) {
                const auto self = static_cast<int>(std::ranges::find(ranks_, to) - ranks_.begin());
                const bool keeps_own = holding == Holding::own && self < std::ssize(ranks_) &&
                                       past_.census[self][tensor].holding == Holding::own;
                deal_copy(tensor, keeps_own ? Copy{self} : copies[position % copies.size()], to);
            }
        }
    }

    std::vector<Route> take_routes() noexcept { return std::move(routes_); }

private:
    void deal_copy(std::size_t tensor, const Copy& copy, int to) {
        const Description& wanted = present_.census[to][tensor];
        const Description& held = past_.census[copy.front()][tensor];
        if (wanted.type != held.type || wanted.shape != held.shape) expect_committed_form(wanted, held);
        std::vector<int> holders;
        for (const int member : copy) {
            if (ranks_[member] >= 0) holders.push_back(ranks_[member]);
        }
        if (holders.empty()) return;  // then the copy has no elements
        const int from = std::ranges::binary_search(holders, to) ? to : holders[to % holders.size()];
        add({tensor, from, to, 0, 0, byte_count(wanted.type, wanted.shape)});
    }

    void add(const Route& route) {
        if (route.bytes > 0 && (route.from == rank_ || route.to == rank_)) routes_.push_back(route);
    }

    const Roll& past_;
    const Roll& present_;
    int rank_;
    std::vector<int> ranks_;  // of the past's members in the present set, or -1
    std::vector<Route> routes_;
};

}  // namespace

std::string lost_part(const Roll& past, std::span<const int> present) {
    for (std::size_t tensor = 0; tensor < past.census[0].size(); ++tensor) {
        for (const Holding holding : {Holding::shared, Holding::own, Holding::shard}) {
            for (Copy& copy : copies_of(past.census, tensor, holding)) {
                const Description& held = past.census[copy.front()][tensor];
                for (int& member : copy) member = past.members[member];
                const auto is_present = [&](int member) { return std::ranges::binary_search(present, member); };
                if (byte_count(held.type, held.shape) == 0 || std::ranges::any_of(copy, is_present)) continue;
                return fmt::format("{} of {} was held only by {}", holding == Holding::shard ? "a shard" : "a copy",
                                   quote(held.name), tutti::detail::ranks_text(copy));
            }
        }
    }
    return {};
}

std::vector<Route> plan_routes(const Roll& past, const Roll& present, int rank) {
    expect_names(present.census, past.census, "was not committed");
    expect_names(past.census, present.census, "was committed, but is not added");
    Dealer dealer(past, present, rank);
    for (std::size_t tensor = 0; tensor < present.census[0].size(); ++tensor) {
        if (present.census[0][tensor].holding == Holding::shard) {
            dealer.deal_rows(tensor);
        } else {
            dealer.deal_copies(tensor, Holding::shared);
            dealer.deal_copies(tensor, Holding::own);
        }
    }
    return dealer.take_routes();
}

}  // namespace tutti::train::detail
