#include "bootstrap/joining/cache_probe.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/text.hpp"
#include "bootstrap/caches.hpp"

namespace tutti::detail {

std::string survey_machine(std::span<const Card> cards, int rank) {
    if (rank >= std::ssize(cards)) return {};
    const std::string& machine = cards[rank].machine;
    if (std::ranges::find(cards, machine, &Card::machine) - cards.begin() != rank) return {};
    std::vector<std::vector<int>> processors;
    for (const Card& card : cards) {
        if (card.machine == machine) processors.push_back(card.cpus);
    }
    std::string offer;
    for (const Caches& caches : find_caches(processors)) offer += fmt::format("{} {} ", caches.own, caches.share);
    return offer;
}

std::vector<Caches> surveyed_caches(std::span<const Card> cards, std::span<const std::string> offers) {
    std::map<std::string, std::istringstream> surveys;  // by machine
    std::vector<Caches> caches(cards.size());
    for (std::size_t rank = 0; rank < cards.size(); ++rank) {
        const auto [survey, is_first] = surveys.try_emplace(cards[rank].machine, offers[rank]);
        if (is_first) survey->second.imbue(std::locale::classic());
        survey->second >> caches[rank].own >> caches[rank].share;
    }
    return caches;
}

}  // namespace tutti::detail
