// What ranks and the coordinator tell each other. All ranks here are world ranks.
#pragma once

#include <tutti/error.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "control/control_time.hpp"
#include "trace/identity.hpp"

namespace tutti::detail {

using SetId = std::uint64_t;

/// So many heartbeats are sent within the liveness limit. The other end answers each, and counts as lost when it has
/// missed them all. Counting them, and not time, holds no pause of this process against it.
inline constexpr int heartbeats_per_liveness = 8;

/// One member's call of a collective, in words.
struct CallRecord {
    std::uint64_t sequence = 0;
    std::uint64_t digest = 0;  ///< Covers this call's signature and those of all earlier calls on the set.
    std::string operation{};   ///< "allreduce"
    std::string name{};        ///< The user's name for it, or empty.
    std::vector<std::pair<std::string, std::string>> fields{};  ///< What else must agree: {"count", "300"}, ...
    std::string place{};                                        ///< "train.cpp:88"
};

/// What a member remembers of a set.
struct SetRecord {
    SetId set = 0;
    std::vector<int> members{};
    std::uint64_t begun = 0;          ///< How many collectives it has called.
    std::vector<CallRecord> calls{};  ///< Recent ones, ascending.
};

/// An unfinished collective to which the rank has passed device buffers.
struct OrderedCall {
    std::uint64_t place = 0;  ///< Rises with each such call of the rank, on whatever set of its priority.
    std::uint64_t sequence = 0;
    bool has_high_priority = false;
    std::string title{};
};

struct SetOrder {
    SetId set = 0;
    std::uint64_t begun = 0;
    std::vector<int> members{};        ///< Empty if `calls` is.
    std::vector<OrderedCall> calls{};  ///< The oldest few.
};

/// An `Error` as plain data, which can be sent.
struct Fault {
    Errc code = Errc::system;
    std::string message{};
    std::vector<int> ranks{};
};

/// All that a replacement offered during its start-up, in order.
struct ReplacementInfo {
    int rank = 0;
    std::vector<std::string> offers{};
};

// The handshake, which comes first.

/// The coordinator's first message. The answer is `Proof`.
struct Challenge {
    std::string challenge{};
    std::string job{};  ///< As in `ContactInfo`.
};

/// A rank's is answered by the coordinator's own, which has no challenge, or by `Refused`.
struct Proof {
    std::string challenge{};
    std::string proof{};
};

// From a rank to the coordinator.
//
// Start-up goes in rounds, each of which is an allgather: every rank sends some bytes, its offer, and gets all offers.

/// The first message after the proofs. The answer is `Offers` of all ranks' `offer`, or `Refused`. A replacement, whose
/// rank is `size` or more, gets the offers with which the job started.
struct Join {
    int rank = 0;
    int size = 0;
    std::chrono::milliseconds liveness{};
    std::chrono::milliseconds startup_timeout{};
    std::string offer{};
    std::string standby{};  ///< As in `Standby`. Empty in a job that ends with its coordinator.
};

/// Another round of start-up, if the ranks need one. It is answered like `Join`.
struct Offer {
    std::string offer{};
    bool is_last = false;  ///< With the answer this rank has started, and owes heartbeats.
};

/// A replacement has finished its start-up. The answer is `Reconfigured`, once a set admits it.
struct Ready {};

/// Sent several times within each `Join::liveness`, from the last `Offers` on. The coordinator answers with its own.
struct Heartbeat {
    ControlTime sent{};
    ControlTime heard{};   ///< The `sent` of the other end's latest. Its sender waits a liveness limit from then on.
    ControlTime stable{};  ///< From the coordinator: every member has received all that it sent before this time.
};

/// A collective has waited long. The answer is `Absent`, or `SetFailed` if the members disagree.
struct Waiting {
    SetId set = 0;
    std::vector<int> members{};
    std::uint64_t sequence = 0;
};

/// An operation that may need the GPU has waited long. The answer, if ranks call sets in different orders, is
/// `SetFailed`.
struct CallOrder {
    std::vector<SetOrder> sets{};
};

/// The order in which this rank has the members of a set that the program has ordered. The answer, if another member
/// has another order, is `SetFailed`.
struct MemberOrder {
    SetId set = 0;
    std::vector<int> members{};
};

/// The answer to `Inquire`. A rank that does not know the set has begun nothing.
struct Answer {
    std::uint64_t inquiry = 0;
    SetRecord record{};
};

/// The network does not carry this rank's frames to `peer`, or back.
struct LinkDown {
    int peer = 0;
};

/// A call of `shrink` or `admit`. The answer is `Reconfigured`, the same for all members.
struct Reconfigure {
    SetId set = 0;
    SetId successor = 0;  ///< Names the new set, and this call.
    std::vector<int> members{};
    std::uint64_t sequence = 0;  ///< Its place in the set's order, which survivors need not agree on.
    std::string title{};
    Fault fault{};  ///< Has a message if the caller's arguments are bad.

    // Only for `admit`.
    bool admits = false;
    int at_least = 0;
    std::uint64_t digest = 0;
    std::vector<int> options{};  ///< Of the set, for its newcomers.
};

/// The rank has given up this call. A `shrink` then fails on all members, unless it is decided already.
struct Withdraw {
    SetId successor = 0;
    Fault fault{};
};

/// This rank's operations have ended and its data is delivered. The answer is `LeaveAck`, after a `SetFailed` for each
/// set on which it disagrees with a rank that left earlier.
struct Leave {
    std::vector<SetRecord> sets{};
    std::string exception{};  ///< The text of the program's own that has ended it, if one has.
    std::vector<std::pair<int, std::uint64_t>> arrivals{};  ///< How many of each rank's messages have come.
    bool had_exception = false;  ///< Its text may be unknown, or only repeat another rank's failure.
};

/// Asks for the time. The answer is `TraceAnswer`.
struct TraceQuery {
    std::int64_t asked = 0;  ///< On the rank's clock.
    int rank = 0;
    std::string path{};  ///< Only in the first that a `Runtime` sends: the file that it was given, made absolute.
};

/// The answer is `TraceAck`.
struct TraceEvents {
    TraceIdentity trace{};
    TraceBatch batch{};
};

// In both directions.

/// A set has failed. The coordinator passes this on to the other members.
struct SetFailed {
    SetId set = 0;
    std::vector<int> members{};
    std::uint64_t horizon = 0;  ///< Collectives before this sequence number can still finish.
    Fault fault{};
};

/// A `Reconfigure` has waited long. The answer is `Absent` for `successor`, and the absent members are reminded in
/// turn.
struct ReconfigureWaiting {
    SetId set = 0;
    SetId successor = 0;
};

/// Asks what these ranks are doing. The coordinator passes it on to each, without the list.
struct StatusQuery {
    std::vector<int> ranks{};
};

/// The answer to `StatusQuery`, which the coordinator passes on to those that asked.
struct PeerStatus {
    int rank = 0;
    std::string text{};            ///< Follows "rank 3 is ".
    std::vector<SetId> dropped{};  ///< Sets that it has closed lately. All that it sent in them is delivered.
};

// From the coordinator to a rank.

struct Offers {
    std::vector<std::string> offers{};  ///< By rank.
    int spare = 0;                      ///< So many ranks after those are kept for replacements.
};

struct Reconfigured {
    SetId successor = 0;
    std::vector<int> members{};  ///< Empty if the call has failed.
    int newcomers = 0;           ///< The last of `members`.
    std::vector<int> options{};
    std::vector<ReplacementInfo> replacements{};  ///< Of all members that are replacements, if there are newcomers.
    Fault fault{};                                ///< Of a `shrink`. An `admit` fails with its set.
};

/// The rank cannot join, or has been declared lost. Nothing follows.
struct Refused {
    Fault fault{};
};

/// Asks for the call of this `sequence` number if the rank has made it and remembers it. With `history`, asks also for
/// all earlier ones that it remembers.
struct Inquire {
    std::uint64_t inquiry = 0;
    SetId set = 0;
    std::uint64_t sequence = 0;
    bool history = false;
};

/// The members that have not called this collective yet, or do not answer.
struct Absent {
    SetId set = 0;
    std::uint64_t sequence = 0;
    std::vector<int> ranks{};
};

struct Gone {
    int rank = 0;
    bool left = false;     ///< In good order, as opposed to lost.
    std::string reason{};  ///< Follows "rank 3 ": "left the job", "was killed by signal 9 (Killed)".
    std::vector<std::pair<SetId, std::uint64_t>> begun{};  ///< From its `Leave`.
    bool had_exception = false;                            ///< It left because of one.
    std::optional<std::uint64_t> arrived{};  ///< How many of the receiver's messages had reached it, if that is known.
};

struct LeaveAck {};

struct TraceAnswer {
    std::int64_t asked = 0;  ///< From the query.
    std::int64_t time = 0;   ///< On the trace's clock, if the coordinator `knows_time`.
    bool knows_time = false;

    // Only for a query with a path.
    TraceIdentity trace{};
    int run = 0;    ///< How many of the rank's `Runtime`s have written to the file before.
    Fault fault{};  ///< Has a message if there can be no trace.
};

/// The rank's batch is in the file, or never will be.
struct TraceAck {
    std::uint64_t number = 0;
    bool lacks_earlier = false;  ///< The rank's earlier batches are in another file.
};

// Succession, in a job that outlives its coordinator. docs/architecture.md describes the protocol.

/// Where a rank listens, in case it has to take over.
struct Standby {
    int rank = 0;
    std::string address{};
};

/// From the coordinator: these ranks are members, unless they are gone.
struct Standbys {
    std::vector<Standby> members{};
};

/// The ranks that vote on who is in the job. Each has a higher epoch than all that its coordinator knows of.
struct JobView {
    std::uint64_t epoch = 0;
    std::vector<int> members{};  ///< Ascending.
};

/// From the coordinator. The answer is `AcceptView`.
struct ProposeView {
    JobView view{};
};

struct AcceptView {
    std::uint64_t epoch = 0;
};

/// From the coordinator: a quorum has accepted the view that it proposed last. A successor's first ends its take-over.
struct CommitView {};

/// From the coordinator: the last calls of a rank that has left, for a successor to compare with those of the others.
struct FinalRecord {
    int rank = 0;
    SetRecord record{};
};

/// A rank's first message to a standby, which answers only heartbeats, and turns away a rank that it knows to be gone.
struct Greeting {
    int rank = 0;
};

/// Makes a standby this rank's coordinator. It follows each `Gone` and `FinalRecord` that the rank has had, which
/// together may be too large for one message, and the messages that the old coordinator may not have acted on.
struct StateReport {
    std::chrono::milliseconds liveness{};
    JobView committed{};
    std::vector<JobView> accepted{};       ///< Later ones, which may have been committed too.
    std::vector<Standby> replacements{};   ///< Those that were admitted.
    std::vector<Reconfigured> outcomes{};  ///< Those that some member may not have received.
    std::vector<SetId> unchanged{};        ///< Like `outcomes`, for the calls whose new set has the members of the old.
};

using Message =
    std::variant<Join, Offer, Heartbeat, Waiting, Answer, Leave, SetFailed, Offers, Refused, Inquire, Absent, Gone,
                 LeaveAck, Challenge, Proof, CallOrder, Ready, LinkDown, Reconfigure, Withdraw, ReconfigureWaiting,
                 StatusQuery, PeerStatus, Reconfigured, TraceQuery, TraceEvents, TraceAnswer, MemberOrder, Standbys,
                 ProposeView, AcceptView, CommitView, FinalRecord, Greeting, StateReport, TraceAck>;

/// Whether nothing follows this message from a coordinator.
inline bool is_last_message(const Message& message) noexcept {
    return std::holds_alternative<Refused>(message) || std::holds_alternative<LeaveAck>(message);
}

}  // namespace tutti::detail
