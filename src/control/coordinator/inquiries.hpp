#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "control/coordinator/departures.hpp"
#include "control/coordinator/failures.hpp"
#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// Finds out why a collective waits: members are absent, or they disagree.
///
/// An inquiry asks each member for one call. As soon as two digests differ, it asks again for the members' histories,
/// and ends in `SetFailed`. Otherwise it ends in `Absent`; but while a member owes an answer the inquiry lingers, so
/// that one that is always late is still compared with the others.
class Inquiries {
public:
    Inquiries(JobMembership& membership, Failures& failures, const Departures& departures)
        : membership_(membership), failures_(failures), departures_(departures) {}

    void ask(int rank, const Waiting& waiting, ControlTime now);
    void answer(int rank, Answer answer, ControlTime now);

    /// Call it once the membership and the departures know that `rank` is gone.
    void gone(int rank, ControlTime now);

    void tick(ControlTime now);

    /// Whether a rank waits for an outcome.
    bool is_urgent() const { return inquiries_.size() > lingering_; }

    bool empty() const { return inquiries_.empty(); }

private:
    enum class Stage { asking, lingering, collecting_histories };

    struct Inquiry {
        Waiting subject{};
        Stage stage = Stage::asking;
        ControlTime deadline{};
        std::set<int> askers{};
        std::set<int> unanswered{};
        Records records{};
        std::optional<std::uint64_t> digest{};  ///< The first that was seen for the call.
        bool differs = false;

        void note(int rank, std::shared_ptr<const SetRecord> record);
    };

    using Entry = std::map<std::uint64_t, Inquiry>::iterator;

    void enter(Entry entry, Stage stage, ControlTime deadline);
    void erase(Entry entry);
    void inquire(Entry entry, Stage stage, ControlTime now);

    /// Does what the answers so far and the time call for. It may erase `entry`, and no other.
    void advance(Entry entry, ControlTime now);

    void report_absent(Inquiry& inquiry);

    JobMembership& membership_;
    Failures& failures_;
    const Departures& departures_;
    std::map<std::uint64_t, Inquiry> inquiries_;
    std::map<std::pair<SetId, std::uint64_t>, std::uint64_t> ids_;  // by set and sequence number
    std::set<std::pair<ControlTime, std::uint64_t>> deadlines_;     // with the ids
    std::size_t lingering_ = 0;
    std::uint64_t next_id_ = 1;
};

}  // namespace tutti::detail
