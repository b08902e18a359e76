#include "train/named/pending.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

void Pending::add(std::unique_ptr<Request> request) {
    Claim& claim = request->claim;
    if (claim.fault.empty()) {
        const Loan loan{Stretch(request->input), Stretch(request->output), request.get()};
        const auto rival = std::ranges::find_if(loans_, [&](const Loan& other) {
            return loan.written.overlaps(other.written) || loan.written.overlaps(other.read) ||
                   loan.read.overlaps(other.written);
        });
        if (rival == loans_.end()) {
            loans_.push_back(loan);
        } else {
            claim.fault = fmt::format("passed a buffer that overlaps one of {}, which is still pending",
                                      quote(rival->request->claim.name));
        }
    }
    waiting_.push_back(request.get());
    requests_.emplace(claim.name, std::move(request));
}

std::vector<std::string_view> Pending::waiting_names() const {
    std::vector<std::string_view> names;
    for (const Request* request : waiting_) names.emplace_back(request->claim.name);
    return names;
}

Clock::time_point Pending::earliest(Clock::time_point Request::* time) const {
    Clock::time_point found = Clock::time_point::max();
    for (const Request* request : waiting_) found = std::min(found, request->*time);
    return found;
}

void Pending::mark_matched(std::span<const Match> matches) {
    for (const Match& match : matches) match.request->stage = Request::Stage::matched;
    std::erase_if(waiting_, [](const Request* request) { return request->stage != Request::Stage::waiting; });
}

std::vector<std::unique_ptr<Request>> Pending::take(std::span<Request* const> matched) {
    std::vector<std::unique_ptr<Request>> taken;
    for (Request* request : matched) {
        request->stage = Request::Stage::ended;
        taken.push_back(std::move(requests_.extract(request->claim.name).mapped()));
    }
    std::erase_if(loans_, [](const Loan& loan) { return loan.request->stage == Request::Stage::ended; });
    return taken;
}

std::vector<std::unique_ptr<Request>> Pending::take_all() {
    std::vector<std::unique_ptr<Request>> taken;
    for (auto& [name, request] : requests_) taken.push_back(std::move(request));
    *this = {};
    return taken;
}

}  // namespace tutti::detail::named
