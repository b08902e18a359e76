#include "actors/sets/wait_watcher.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

WaitWatcher::WaitWatcher(RankContext& context, RunTime timeout) noexcept
    : context_(context),
      since_(context.now),
      period_(std::min({inquiry_period, timeout / 4, context.settings.stall_warning / 4})),
      next_inquiry_(since_ + std::min(first_inquiry, period_)),
      next_warning_(timeout == longest_timeout ? RunTime::max() : since_ + context.settings.stall_warning) {}

void WaitWatcher::on_tick(const Subject& subject) {
    const RunTime now = context_.now;
    if (now >= next_inquiry_) {
        next_inquiry_ = now + (is_hurried_ ? first_inquiry : period_);
        context_.statuses.request(awaited_ranks(subject), now, period_);
        subject.inquire();
        has_inquired_ = true;
    }
    if (now < next_warning_) return;
    next_warning_ = now + context_.settings.stall_warning;
    if (const std::string awaited = awaited_text(subject); !awaited.empty())
        log_warning(fmt::format("{} has waited {} for {}", subject.title(), duration_text(elapsed()), awaited));
}

void WaitWatcher::on_absent(const std::vector<int>& ranks) {
    absent_ = ranks;
    context_.statuses.request(ranks, context_.now, inquiry_period);
}

Fault WaitWatcher::time_out(const Subject& subject, std::string_view title, RunTime timeout) const {
    std::string message = fmt::format("{} timed out on rank {} after {}", title, context_.rank, duration_text(timeout));
    if (const std::string awaited = awaited_text(subject); !awaited.empty()) message += ", waiting for " + awaited;
    return {Errc::timeout, message, awaited_ranks(subject)};
}

std::string WaitWatcher::awaited_text(const Subject& subject) const {
    const std::vector<int> ranks = awaited_ranks(subject);
    return subject.awaited_text(ranks.empty() ? "" : context_.statuses.describe(ranks, context_.now));
}

}  // namespace tutti::detail
