#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

#include "unit/messaging/verifier.hpp"

namespace tutti::detail::messaging {

struct Violation : std::runtime_error {
    using runtime_error::runtime_error;
};

struct Event {
    enum class Type : std::uint8_t { call, frame, poll };

    Type type;
    int rank;
    int from = 0;  ///< Of a frame.
};

/// One execution of a scenario, on the messengers and on the model side by side. A difference is a `Violation`.
class Run {
public:
    explicit Run(const Scenario& scenario);
    ~Run();

    std::vector<Event> possible_events() const;
    void apply(const Event& event);

    /// Once no event is possible, nothing may be left undone.
    void check_end() const;

    /// A digest of what each rank has seen, in its own order. That decides all that can follow.
    std::uint64_t state() const noexcept;

private:
    struct End;
    struct Link;
    struct Rank;

    void call(Rank& rank);
    void post(Rank& rank, End& receive);
    void on_arrival(Rank& rank, int from);
    void check_step(const Rank& rank) const;
    void check_delivery(const End& receive) const;

    const Scenario& scenario_;
    std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace tutti::detail::messaging
