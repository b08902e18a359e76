#include "unit/messaging/verifier.hpp"

#include <memory>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "unit/messaging/run.hpp"

namespace tutti::detail::messaging {

namespace {

/// A depth-first search. A messenger cannot be copied, so the search goes back by running the events again.
class Search {
public:
    explicit Search(const Scenario& scenario) : scenario_(scenario) {}

    std::string run() {
        try {
            explore(replay());
        } catch (const Violation& violation) {
            return fmt::format("{}, after: {}", violation.what(), fmt::join(texts(), "; "));
        }
        return {};
    }

private:
    void explore(std::unique_ptr<Run> run) {
        if (!seen_.insert(run->state()).second) return;
        const std::vector<Event> events = run->possible_events();
        if (events.empty()) run->check_end();
        for (const Event& event : events) {
            if (!run) run = replay();
            path_.push_back(event);
            run->apply(event);
            explore(std::exchange(run, nullptr));
            path_.pop_back();
        }
    }

    std::unique_ptr<Run> replay() const {
        auto run = std::make_unique<Run>(scenario_);
        for (const Event& event : path_) run->apply(event);
        return run;
    }

    std::vector<std::string> texts() const {
        std::vector<std::string> all;
        for (const auto& [type, rank, from] : path_) {
            all.push_back(type == Event::Type::frame
                              ? fmt::format("{} takes a frame of {}", rank, from)
                              : fmt::format("{} {}", rank, type == Event::Type::call ? "calls" : "polls"));
        }
        return all;
    }

    const Scenario& scenario_;
    std::vector<Event> path_;
    std::set<std::uint64_t> seen_;
};

}  // namespace

std::string verify(const Scenario& scenario) { return Search(scenario).run(); }

}  // namespace tutti::detail::messaging
