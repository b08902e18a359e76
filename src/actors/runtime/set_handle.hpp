#pragma once

#include <tutti/options.hpp>

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "actors/runtime/callers.hpp"
#include "collectives/engine/membership.hpp"
#include "control/messages.hpp"
#include "device/device.hpp"

namespace tutti::detail {

class Completion;
class Operation;
class Process;
class SetActor;
struct Failure;

/// What the copies of a `ProcessSet` share. Any thread may call it: it takes the engine lock, and passes the program's
/// calls to the set's actor. It also derives the identities of the sets made from it, from its own identity, the
/// child's members or color, and the number of such children so far. So their members agree without communicating.
class SetHandle {
public:
    /// The children that `host_set` and `cross_host_set` return.
    enum class BuiltInSubset : std::uint8_t { host, cross_host };

    /// What a set gets from the one that it is made from, or from the job.
    struct Inheritance {
        SetOptions options;
        bool is_whole_job = true;
        CallerMark mark{};
        bool is_ordered = false;  ///< It, or a set that it comes from, is an `ordered_subset`.
    };

    /// An `algorithm` takes the place of all the preferences that the job's settings give. It outlives the set.
    SetHandle(std::shared_ptr<Process> process, SetId id, std::vector<int> members, const Inheritance& inheritance,
              std::string_view algorithm = {});

    /// The set that a reconfiguration has made, or the job's first. Options that it does not carry are `inherited`.
    SetHandle(std::shared_ptr<Process> process, const Reconfigured& outcome, const SetOptions& inherited = {});
    SetHandle(const SetHandle&) = delete;
    ~SetHandle();

    SetId id() const noexcept { return id_; }
    Process& process() const noexcept { return *process_; }
    const Membership& membership() const noexcept { return *membership_; }

    const SetOptions& options() const noexcept { return options_; }
    int newcomers() const noexcept { return newcomers_; }

    Completion* submit(const Call& call);

    /// `submit` takes this way for a call with device buffers. `graph` is that of `Kind::launch_graph`.
    Completion* submit_on_device(const Call& given, std::shared_ptr<gpu::Graph> graph = nullptr);

    /// For a call that has run out of memory before `submit`. The other members count on it, so the set fails. Throws.
    [[noreturn]] void fail_for_memory() const;

    /// Starts a `shrink` or an `admit`. `outcome` stays where it is until the call has finished.
    Completion* reconfigure(const Call& call, Reconfigured& outcome);

    /// Null unless the set has failed, and this process is still its member.
    std::shared_ptr<Failure> failure() const;
    Completion* await_failure(const Where& where) const;

    /// `code` is `aborted`, or `system` if the system has refused this rank something.
    void abort(std::string_view reason, Errc code = Errc::aborted) const;

    /// The set that a `shrink` or an `admit` of this one has made.
    std::shared_ptr<SetHandle> successor(const Reconfigured& outcome) const;

    /// Null on a non-member. It may be used under the engine lock, until the rank leaves.
    SetActor* actor() const noexcept { return actor_; }

    /// `members` are world ranks, in the new set's order.
    std::shared_ptr<SetHandle> subset(std::vector<int> members, const SetOptions& options,
                                      std::string_view algorithm = {});
    std::shared_ptr<SetHandle> ordered_subset(std::vector<int> members, const SetOptions& options);

    /// Counts a call of `split`, and returns its set's identity. Its future's value may be taken at any later time.
    SetId begin_split(int color);
    std::shared_ptr<SetHandle> split(SetId id, std::vector<int> members);

    /// Lets the other members of a `split` know that this one will never take its set.
    void forgo_split(SetId id) const noexcept;

    /// This process must be a member.
    std::shared_ptr<SetHandle> built_in_subset(BuiltInSubset which);

private:
    std::shared_ptr<SetHandle> make_subset(std::vector<int> members, bool is_ordered, const SetOptions& options,
                                           std::string_view algorithm);
    void mark_caller(const Call& call);
    Completion* halt_in_call(Operation* operation, const std::exception& error);
    template <class Begin>
    Completion* start(std::string_view call, const Where& where, Begin begin) const;
    Completion* refuse(std::string_view call, const Where& where, bool is_open) const;
    Inheritance inheritance_for(const std::vector<int>& members, const SetOptions& given, CallerMark mark) const;

    std::shared_ptr<Process> process_;
    SetId id_;
    std::shared_ptr<const Membership> membership_;
    SetActor* actor_ = nullptr;
    SetOptions options_;
    Callers callers_;
    bool is_ordered_;
    int newcomers_ = 0;

    std::mutex mutex_;
    std::map<SetId, std::uint64_t> subsets_made_;  // by the digest of their members
    std::uint64_t splits_made_ = 0;
    std::map<BuiltInSubset, std::shared_ptr<SetHandle>> relatives_;
};

}  // namespace tutti::detail
