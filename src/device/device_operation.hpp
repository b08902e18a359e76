#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine/executor.hpp"
#include "collectives/operations/procedure.hpp"
#include "device/communicators.hpp"
#include "device/device_context.hpp"
#include "device/routine.hpp"

namespace tutti::detail::gpu {

/// An operation in which device buffers may take part. Its `Routine` begins in the call, so that it can launch before
/// its lane is free, and does all its waiting through the functions here.
class DeviceOperation final : Resumable {
public:
    /// The lane, once the device operation is its first operation. The last three may destroy the device operation.
    class Track {
    public:
        virtual const Membership& membership() const noexcept = 0;

        /// Answered by `on_collective_done`.
        virtual void run(const CollectiveArguments& arguments) = 0;

        virtual void on_device_done() = 0;
        virtual void on_device_transfer_error(const TransferError& error) = 0;
        virtual void on_device_error(const std::exception& error) = 0;

    protected:
        ~Track() = default;
    };

    class Owner {
    public:
        /// From now on `precede` works.
        virtual void on_launched() noexcept = 0;

    protected:
        ~Owner() = default;
    };

    DeviceOperation(DeviceContext& context, Cliques& cliques, int lane) noexcept
        : context_(context), cliques_(cliques), lane_(lane), bell_(context.engine()) {}
    DeviceOperation(const DeviceOperation&) = delete;
    ~DeviceOperation();

    // ---- For its making.

    /// Its work on the GPU will come after what `stream` holds now.
    void come_after(Stream* stream);
    void assign(Routine routine) noexcept { routine_ = std::move(routine); }

    // ---- For the set.

    /// `envelope` stays where it is.
    void begin(const Envelope& envelope, Owner& owner);
    void enter(Track& track) noexcept;
    void on_collective_done() noexcept;

    /// Gives it up. Its buffers are in use, and it must be kept, until it `is_quiet`.
    void stop() noexcept;
    bool is_quiet() noexcept;

    bool is_launched() const noexcept { return done_ != nullptr; }

    /// Makes later work on `stream` wait for this device operation's.
    void precede(Stream* stream) { device().wait(stream, done_.get()); }

    /// Adds the world ranks with which a transfer beside the lane is under way.
    void list_peers(std::vector<int>& peers) const;

    // ---- For its routine.

    DeviceContext& context() const noexcept { return context_; }
    Device& device() const { return context_.device(); }
    Cliques& cliques() const noexcept { return cliques_; }
    int lane() const noexcept { return lane_; }
    bool has_device_buffers() const noexcept { return !readiness_.empty(); }

    /// The lane's. It must have been reached.
    const Membership& membership() const noexcept { return track_->membership(); }

    template <class Condition>
    Until<Condition> until(Condition condition) const noexcept {
        return {context_.engine(), condition};
    }

    Routine reach_lane();

    /// Each runs on the lane.
    Routine run(CollectiveArguments arguments);
    Routine follow(Procedure& procedure);

    /// Runs `arguments` beside the lane. Passes that run at once, or that its members take in different orders, are on
    /// different strands, from 1 to 15.
    Routine run_beside(const Membership& among, CollectiveArguments arguments, unsigned strand);

    /// Reports an error of `routine` at once, and then never returns.
    Routine guarded(Routine routine);

    /// Returns when the callers' streams are through with the buffers, and the station is equipped.
    Routine await_buffers();

    /// Returns when `stream`, which this device operation has to itself, is idle. `clique` has kernels there, or is
    /// null.
    Routine await_stream(Stream* stream, Clique* clique);

    /// One end is pageable memory, and the other the device's.
    Routine download(std::byte* to, const std::byte* from, std::size_t bytes);
    Routine upload(std::byte* to, const std::byte* from, std::size_t bytes);

    /// These need the turn. `launch` returns when the kernel is on `stream`.
    void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream);
    Routine launch(Clique& clique, std::span<const Launch> launches, Stream* stream);

    /// For an operation that is one kernel on the clique's own stream. `await_kernel` comes after `launch_whole`.
    void follow_callers(Clique& clique);
    Routine launch_whole(Clique& clique, std::span<const Launch> launches);
    Routine await_kernel(Clique& clique);

    /// Tells the streams that wait for this device operation that all its work is on `clique`'s, and passes the turn
    /// on.
    void announce(Clique& clique);

    std::optional<Ticket> ticket;

private:
    class Beside;

    struct Readiness {
        Stream* stream;
        Owned<Event> event;
    };

    void resume() override;
    void report() noexcept;
    Routine supervise(Routine routine);
    bool has_ended(Event* event, Clique* clique) const;
    void touch(Stream* stream);
    void set_urgent(bool is_urgent) noexcept;

    DeviceContext& context_;
    Cliques& cliques_;
    int lane_;
    const Envelope* envelope_ = nullptr;
    Owner* owner_ = nullptr;
    Track* track_ = nullptr;
    Bell bell_;
    bool is_collective_running_ = false;
    bool is_urgent_ = false;

    std::vector<Readiness> readiness_;
    Owned<Event> done_;
    std::vector<Stream*> touched_;  // those that may still hold work on the buffers
    Clique* clique_ = nullptr;      // on which it has launched
    std::vector<const Executor*> beside_;

    // What the lane is to hear.
    bool is_done_ = false;
    std::optional<TransferError> transfer_error_;
    std::exception_ptr error_;

    Routine routine_;
};

/// Some members of `whole`, by their ranks in it, as one of them sees them. They keep the order of `ranks`.
Membership subgroup(const Membership& whole, std::span<const int> ranks);

}  // namespace tutti::detail::gpu
