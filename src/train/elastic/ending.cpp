#include "train/elastic/ending.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

/// Ascending by how likely it is that this, and no other member's ending, is the first cause.
enum class Gravity : std::uint8_t {
    none,
    aborted,  ///< Another member failed first.
    missed,   ///< A member is lost, or has dropped a set because it failed first.
    stuck,    ///< A deadline passed or a library gave up, as may happen because of a loss.
    fatal,    ///< No loss causes this.
};

struct Report {
    Gravity gravity = Gravity::none;
    bool has_grown = false;
    Errc code = Errc::aborted;
    std::string message{};
    std::vector<int> ranks{};
};

void tutti_serialize(auto& archive, Report& report) {
    archive(report.gravity, report.has_grown, report.code, report.message, report.ranks);
}

Gravity gravity_of(Errc code) noexcept {
    switch (code) {
    case Errc::aborted: return Gravity::aborted;
    case Errc::peer_lost: return Gravity::missed;
    case Errc::timeout:
    case Errc::system: return Gravity::stuck;
    default: return Gravity::fatal;
    }
}

Report report_on(const Ending& ending, int world_rank) {
    if (!ending.error) return {.has_grown = ending.has_grown};
    try {
        std::rethrow_exception(ending.error);
    } catch (const Error& error) {
        return {gravity_of(error.code()), ending.has_grown, error.code(), error.what(), error.ranks()};
    } catch (...) {
        const std::string message = fmt::format("training was ended by rank {}, which threw {}", world_rank,
                                                tutti::detail::quote(text_of(ending.error)));
        return {Gravity::fatal, ending.has_grown, Errc::aborted, message, {world_rank}};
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
Task<std::vector<Report>> exchange_reports(ProcessSet& set, const Report& own) {
    set = co_await survivors_of(set);
    while (true) {
        std::vector<Report> reports;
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

std::string text_of(const std::exception_ptr& error) {
    try {
        std::rethrow_exception(error);
    } catch (const std::exception& exception) {
        return exception.what();
    } catch (...) {
        return "an exception of unknown type";
    }
}

Task<NextAction> agree_on_next_action(ProcessSet set, Ending ending) {
    const int size = set.size();
    const Report own = report_on(ending, set.members()[set.rank()]);
    std::vector<Report> reports;
    try {
        reports = co_await exchange_reports(set, own);
    } catch (const Error&) {
        if (own.gravity == Gravity::fatal) std::rethrow_exception(ending.error);
        throw;
    }

    // A loss may only seem to explain an error. That then comes again without one, so this cannot loop.
    const Report& cause = *std::ranges::max_element(reports, {}, &Report::gravity);
    const bool has_changed = set.size() < size || std::ranges::any_of(reports, &Report::has_grown);
    if (cause.gravity == Gravity::none || (has_changed && cause.gravity != Gravity::fatal))
        co_return NextAction{set, !has_changed};
    if (own.gravity == cause.gravity) std::rethrow_exception(ending.error);
    throw Error(cause.code, cause.message, cause.ranks);
}

}  // namespace tutti::train::detail
