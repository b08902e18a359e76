#include "train/named/pending.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

namespace {

AddressRange range_of(const ConstBuffer& buffer) noexcept {
    return AddressRange::of(buffer.data(), buffer.count() * buffer.element_size());
}

}  // namespace

void PendingRequests::add(std::unique_ptr<NamedRequest> request) {
    Submission& submission = request->submission;
    if (submission.bad_argument.empty()) {
        const BuffersInUse buffers{range_of(request->input), range_of(request->output), request.get()};
        const auto conflict = std::ranges::find_if(buffers_in_use_, [&](const BuffersInUse& other) {
            return buffers.written.overlaps(other.written) || buffers.written.overlaps(other.read) ||
                   buffers.read.overlaps(other.written);
        });
        if (conflict == buffers_in_use_.end()) {
            buffers_in_use_.push_back(buffers);
        } else {
            submission.bad_argument = fmt::format("passed a buffer that overlaps one of {}, which is still pending",
                                                  quote(conflict->request->submission.name));
        }
    }
    waiting_.push_back(request.get());
    requests_.emplace(submission.name, std::move(request));
}

std::vector<std::string_view> PendingRequests::waiting_names() const {
    std::vector<std::string_view> names;
    for (const NamedRequest* request : waiting_) names.emplace_back(request->submission.name);
    return names;
}

Clock::time_point PendingRequests::earliest(Clock::time_point NamedRequest::* time) const {
    Clock::time_point found = Clock::time_point::max();
    for (const NamedRequest* request : waiting_) found = std::min(found, request->*time);
    return found;
}

void PendingRequests::mark_matched(std::span<const Match> matches) {
    for (const Match& match : matches) match.request->stage = NamedRequest::Stage::matched;
    std::erase_if(waiting_, [](const NamedRequest* request) { return request->stage != NamedRequest::Stage::waiting; });
}

std::vector<std::unique_ptr<NamedRequest>> PendingRequests::take(std::span<NamedRequest* const> matched) {
    std::vector<std::unique_ptr<NamedRequest>> taken;
    for (NamedRequest* request : matched) {
        request->stage = NamedRequest::Stage::ended;
        taken.push_back(std::move(requests_.extract(request->submission.name).mapped()));
    }
    std::erase_if(buffers_in_use_,
                  [](const BuffersInUse& buffers) { return buffers.request->stage == NamedRequest::Stage::ended; });
    return taken;
}

std::vector<std::unique_ptr<NamedRequest>> PendingRequests::take_all() {
    std::vector<std::unique_ptr<NamedRequest>> taken;
    for (auto& [name, request] : requests_) taken.push_back(std::move(request));
    *this = {};
    return taken;
}

}  // namespace tutti::detail::named
