#include "train/elastic/next_action.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "train/common/errors.hpp"

namespace tutti::train::detail {

namespace {

/// Ascending by how likely it is that this, and no other member's error, is the first cause.
enum class Severity : std::uint8_t {
    none,
    aborted,         ///< Another member failed first.
    missing_member,  ///< A member is lost, or has dropped a set because it failed first.
    timed_out,       ///< A deadline passed or a library gave up, as may happen because of a loss.
    fatal,           ///< No loss causes this.
};

struct AttemptReport {
    Severity severity = Severity::none;
    bool has_grown = false;
    Errc code = Errc::aborted;
    std::string message{};
    std::vector<int> ranks{};
};

void tutti_serialize(auto& archive, AttemptReport& report) {
    archive(report.severity, report.has_grown, report.code, report.message, report.ranks);
}

Severity severity_of(Errc code) noexcept {
    switch (code) {
    case Errc::aborted: return Severity::aborted;
    case Errc::peer_lost: return Severity::missing_member;
    case Errc::timeout:
    case Errc::system: return Severity::timed_out;
    default: return Severity::fatal;
    }
}

AttemptReport report_on(const AttemptResult& result, int world_rank) {
    if (!result.error) return {.has_grown = result.has_grown};
    try {
        std::rethrow_exception(result.error);
    } catch (const Error& error) {
        return {severity_of(error.code()), result.has_grown, error.code(), error.what(), error.ranks()};
    } catch (...) {
        const std::string message = fmt::format("training was ended by rank {}, which threw {}", world_rank,
                                                quote(as_error(result.error).what()));
        return {Severity::fatal, result.has_grown, Errc::aborted, message, {world_rank}};
    }
}

/// A member may come only once its own wait has timed out, and a frozen one must first be declared lost.
Future<ProcessSet> survivors_of(const ProcessSet& set) {
    return set.shrink({.timeout = set.timeout() + std::chrono::minutes(1)});
}

/// Makes `set` the survivors, and gives their reports.
///
/// A loss may fail a collective on some members and not on others, while a shrink ends alike on all. So the exchange
/// counts only if the shrink after it finds nobody missing.
Task<std::vector<AttemptReport>> exchange_reports(ProcessSet& set, const AttemptReport& own) {
    set = co_await survivors_of(set);
    while (true) {
        std::vector<AttemptReport> reports;
        std::exception_ptr failure;
        try {
            reports = co_await set.allgather_value(own, {.name = "what follows the elastic body"});
        } catch (const Error&) {
            failure = std::current_exception();
        }
        const int size = set.size();
        set = co_await survivors_of(set);
        if (set.size() < size) continue;
        if (failure) std::rethrow_exception(failure);
        co_return reports;
    }
}

}  // namespace

Task<NextAction> agree_on_next_action(ProcessSet set, AttemptResult result) {
    const int size = set.size();
    const AttemptReport own = report_on(result, set.members()[set.rank()]);
    std::vector<AttemptReport> reports;
    try {
        reports = co_await exchange_reports(set, own);
    } catch (const Error&) {
        if (own.severity == Severity::fatal) std::rethrow_exception(result.error);
        throw;
    }

    // A loss may only seem to explain an error. That then comes again without one, so this cannot loop.
    const AttemptReport& cause = *std::ranges::max_element(reports, {}, &AttemptReport::severity);
    const bool has_changed = set.size() < size || std::ranges::any_of(reports, &AttemptReport::has_grown);
    if (cause.severity == Severity::none || (has_changed && cause.severity != Severity::fatal))
        co_return NextAction{set, !has_changed};
    if (own.severity == cause.severity) std::rethrow_exception(result.error);
    throw Error(cause.code, cause.message, cause.ranks);
}

}  // namespace tutti::train::detail
