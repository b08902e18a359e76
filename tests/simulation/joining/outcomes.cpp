#include "outcomes.hpp"

namespace tutti::detail::simulation::joins {

void Outcomes::note_start(int index, const Offers& offers) {
    const Role& role = roles_[index];
    const auto require = [&](bool holds, std::string_view otherwise) {
        if (!holds) throw Violation(fmt::format("rank {} of job {} has started {}", role.rank, role.job, otherwise));
    };
    require(std::ssize(offers.offers) == role.size, "with another size");
    std::vector<int> members;
    for (const std::string& offer : offers.offers) {
        require(!offer.empty(), "without one of its ranks");
        const Role& member = roles_.at(std::stoi(offer));
        require(member.job == role.job, "with a rank of another job");
        require(member.key == role.key && member.size == role.size, "with a rank that has another key or size");
        require(member.rank == std::ssize(members), "with a rank in the place of another");
        members.push_back(std::stoi(offer));
    }
    require(members[role.rank] == index, "while another process has its rank");
    require(members_.try_emplace(role.job, members).first->second == members, "with other members than its peers");
}

void Outcomes::note_error(int index, const Error& error, bool has_entry) const {
    const Role& role = roles_[index];
    const std::string_view text = error.what();
    if (text.find("secret") != std::string_view::npos || text.find(role.key) != std::string_view::npos)
        throw Violation(fmt::format("an error shows a secret: {}", text));
    if (!is_due(role, error, has_entry))
        throw Violation(
            fmt::format("rank {} of job {} has an error that it should not: {}", role.rank, role.job, text));
}

bool Outcomes::is_due(const Role& role, const Error& error, bool has_entry) const {
    const JobPlan& job = plan_.jobs[role.job];
    const auto is = [&](Errc code, int rank) { return error.code() == code && error.ranks() == std::vector{rank}; };
    const bool is_invalid = error.code() == Errc::invalid_argument;
    const bool is_victim = role.trouble != Trouble::none;
    const bool misses_zero = role.rank != 0 && is(Errc::timeout, 0);
    const bool misses_victim = is(Errc::timeout, job.victim);
    const bool came_late = misses_zero && members_.contains(role.job);

    switch (job.trouble) {
    case Trouble::none: return false;
    case Trouble::repeated_rank:
        if (job.victim != 0) return is_victim && (is(Errc::invalid_argument, role.rank) || (came_late && !job.stays));
        // The ranks may be divided between the two coordinators.
        if (role.rank == 0) return has_entry ? error.code() == Errc::timeout : is(Errc::invalid_argument, 0);
        return error.code() == Errc::timeout || is(Errc::peer_lost, 0);
    case Trouble::wrong_key: return is_victim && (is_invalid || (came_late && !job.stays));
    case Trouble::wrong_size: return is_victim && (is_invalid || came_late);
    case Trouble::missing_rank: return misses_victim;
    case Trouble::death: return is(Errc::peer_lost, job.victim) || misses_victim || misses_zero;
    case Trouble::throwing_store: return is_victim ? is(Errc::system, role.rank) : misses_victim;
    case Trouble::garbling_store: return is_victim ? is_invalid : misses_victim;
    case Trouble::silent_store:
        if (!is_victim) return misses_victim;
        return role.rank == 0 ? error.code() == Errc::timeout && std::ssize(error.ranks()) == job.size - 1
                              : misses_zero;
    }
    return false;
}

void Outcomes::check_entry(const std::string& entry, const Role& role) {
    if (entry.find(role.key) != std::string::npos) throw Violation("the given key is in the store");
}

std::uint64_t Outcomes::state() const {
    std::uint64_t digest = 1;
    for (const auto& [job, members] : members_) {
        for (const int member : members) digest = mix(digest, member);
    }
    return digest;
}

}  // namespace tutti::detail::simulation::joins
