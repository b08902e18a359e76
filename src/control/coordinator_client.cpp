#include "control/coordinator_client.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "control/control_thread.hpp"
#include "control/coordinator/server.hpp"
#include "control/socket.hpp"
#include "control/succession/follower.hpp"
#include "control/succession/standby_address.hpp"

namespace tutti::detail {

namespace {

Follower::FirstCoordinator first_coordinator_of(const ContactInfo& contact) {
    using enum Follower::FirstCoordinator;
    if (contact.is_in_rank_zero) return in_rank_zero;
    return contact.is_in_parent() ? in_parent : in_launcher;
}

/// A connection, and the means to wait for it.
struct ControlLink {
    ControlLink(boost::asio::io_context& context, std::unique_ptr<Connection> made)
        : connection(std::move(made)), watcher(context) {
        if (connection) watcher.assign(connection->descriptor());
    }

    ControlLink(const ControlLink&) = delete;
    ~ControlLink() { std::ignore = watcher.release(); }

    std::unique_ptr<Connection> connection;  ///< Null if it could not be made.
    boost::asio::posix::stream_descriptor watcher;
    bool awaits_bytes = false;
    bool awaits_room = false;
};

}  // namespace

/// The mutex guards the follower, the links and the inbox. Only the control thread opens and closes links, and uses the
/// standby.
class CoordinatorClient::State final : Follower::Driver {
public:
    State(ControlSetup setup, int rank, std::chrono::milliseconds liveness)
        : rank_(rank),
          ranks_(setup.size + setup.spare),
          has_standby_(setup.standby.has_value()),
          contact_{.key = setup.connection->contact().key},
          first_coordinator_(setup.connection->peer()),
          follower_(*this, {rank, setup.size, liveness, first_coordinator_of(setup.connection->contact())},
                    control_now()) {
        if (setup.standby) {
            contact_.job = setup.standby->job;
            // A coordinator with the same key may get the port of a standby that has ended.
            contact_.key += contact_.job;
            standby_.emplace(thread_.context(), setup.size, std::move(*setup.standby), contact_.key, nullptr,
                             setup.spare, StandbyRole{rank, liveness, setup.min_ranks});
        }
        const auto link = std::make_shared<ControlLink>(thread_.context(), std::move(setup.connection));
        links_[Follower::first_coordinator] = link;
        for (Message& message : setup.early_messages)
            follower_.on_message(Follower::first_coordinator, std::move(message), control_now());
        serve_soon(Follower::first_coordinator, link);
        tick();
        thread_.start("tutti-control", [this](std::exception_ptr error) { close_all(std::move(error)); });
    }

    State(const State&) = delete;
    ~State() { thread_.stop(); }

    bool has_standby() const noexcept { return has_standby_; }

    void watch(std::function<void()> notify) {
        const std::scoped_lock hold(mutex_);
        notify_ = std::move(notify);
    }

    void watch_trace(std::function<void(const Message&)> take) {
        const std::scoped_lock hold(mutex_);
        take_trace_ = std::move(take);
    }

    void set_trace_session(const TraceSession& session) {
        // Asio moves a handler where nothing may throw, and a plain capture would be const, and so be copied.
        boost::asio::post(thread_.context(), [this, own = session] { standby_->set_trace_session(own); });
    }

    std::uint64_t closed_links() const noexcept { return closed_links_; }

    void send(const Message& message) {
        const std::scoped_lock hold(mutex_);
        if (!has_failed_) follower_.send(message);
    }

    bool is_drained() {
        const std::scoped_lock hold(mutex_);
        if (has_failed_ || follower_.has_ended()) throw Error(Errc::peer_lost, "this rank is out of the job");
        const std::optional<int> coordinator = follower_.coordinator();
        return coordinator && links_.at(*coordinator)->connection->is_idle();
    }

    std::vector<Message> receive() {
        const std::scoped_lock hold(mutex_);
        if (error_) std::rethrow_exception(error_);
        return std::exchange(inbox_, {});
    }

    /// `error` is null if the rank has asked for this.
    void drop_out(std::exception_ptr error) noexcept {
        const std::scoped_lock hold(mutex_);
        if (std::exchange(has_failed_, true)) return;
        error_ = std::move(error);
        if (error_ && notify_) notify_();
        thread_.interrupt();
    }

private:
    /// A handler that calls `action` under the mutex, unless the link has been closed.
    template <class Action>
    auto while_current(int number, const std::shared_ptr<ControlLink>& link, Action action) {
        return [this, number, weak = std::weak_ptr(link), action](auto... /*error*/) {
            const std::scoped_lock hold(mutex_);
            if (has_failed_) return;
            if (const auto found = links_.find(number); found != links_.end() && found->second == weak.lock())
                action(*found->second);
        };
    }

    void open_link(int rank, const std::string& address) override {
        std::unique_ptr<Connection> connection;
        bool is_refused = false;
        Fault problem;
        try {
            make_room_to_take_over();
            auto [socket, cause] = start_connection(find_standby(address, first_coordinator_));
            is_refused = cause == ECONNREFUSED;
            if (socket) connection = std::make_unique<Connection>(std::move(socket), contact_);
        } catch (const Error& error) {
            is_refused = error.code() == Errc::invalid_argument;  // another user has its address now
            problem.message = error.what();
        }
        const auto link = links_[rank] = std::make_shared<ControlLink>(thread_.context(), std::move(connection));
        if (link->connection) return serve_soon(rank, link);
        boost::asio::post(thread_.context(), while_current(rank, link, [this, rank, problem, is_refused](ControlLink&) {
                              follower_.on_closed(rank, problem, is_refused, control_now());
                          }));
    }

    /// A successor has a connection from each rank, and one to each.
    void make_room_to_take_over() {
        if (!std::exchange(has_made_room_, true)) make_room_for_descriptors(fmt::format("rank {}", rank_), 2 * ranks_);
    }

    void close_link(int link) override { closed_links_ += links_.erase(link); }

    void send(int number, const Message& message) override {
        const std::shared_ptr<ControlLink>& link = links_.at(number);
        if (!link->connection) return;
        link->connection->post(message);
        if (!link->connection->is_idle() && !link->awaits_room) serve_soon(number, link);
    }

    void deliver(Message message) override {
        if (std::holds_alternative<TraceAck>(message) || std::holds_alternative<TraceAnswer>(message)) {
            if (take_trace_) take_trace_(message);
            return;
        }
        if (!is_last_message(message)) return queue(std::move(message));
        // The process may end as soon as the rank has this. Handing over can wait, so it runs without the mutex.
        boost::asio::post(thread_.context(), [this, last = std::move(message)] {
            timer_.cancel();
            if (standby_) standby_->hand_over();
            const std::scoped_lock hold(mutex_);
            queue(last);
        });
    }

    void queue(Message message) {
        inbox_.push_back(std::move(message));
        if (notify_ && inbox_.size() == 1) notify_();
    }

    void tell_standby(const Gone& gone) override {
        if (standby_) standby_->note_gone(gone);
    }

    void tell_standby(RankLoss loss) override {
        if (standby_) standby_->lose(std::move(loss));
    }

    void close_all(std::exception_ptr error) {
        drop_out(std::move(error));
        const std::scoped_lock hold(mutex_);
        links_.clear();
        timer_.cancel();
        if (standby_) standby_->close();
    }

    void tick() {
        follower_.on_tick(control_now());
        if (follower_.has_ended()) return;
        timer_.expires_after(follower_.tick_period());
        timer_.async_wait([this](auto cancelled) {
            const std::scoped_lock hold(mutex_);
            if (!cancelled && !has_failed_) tick();
        });
    }

    void serve_soon(int number, const std::shared_ptr<ControlLink>& link) {
        boost::asio::post(thread_.context(),
                          while_current(number, link, [this, number](ControlLink&) { serve(number); }));
    }

    /// Reads and writes what it can, and waits for more.
    void serve(int number) {
        const std::shared_ptr<ControlLink> link = links_.at(number);
        const auto is_current = [&] { return links_.contains(number) && links_.at(number) == link; };
        while (is_current()) {
            std::optional<Message> message;
            try {
                message = link->connection->receive();
            } catch (const Error& error) {
                // Whatever answers without the job's proof has taken the port of a standby that is gone.
                const bool is_refused = link->connection->was_refused() || error.code() != Errc::peer_lost;
                return follower_.on_closed(number, {error.code(), error.what(), error.ranks()}, is_refused,
                                           control_now());
            }
            if (!message) return await(number, link);
            follower_.on_message(number, std::move(*message), control_now());
        }
    }

    void await(int number, const std::shared_ptr<ControlLink>& link) {
        using Watcher = boost::asio::posix::stream_descriptor;
        const auto await_once = [&](bool ControlLink::* is_awaited, Watcher::wait_type event) {
            if (std::exchange(*link.*is_awaited, true)) return;
            link->watcher.async_wait(event, while_current(number, link, [this, number, is_awaited](ControlLink& ready) {
                                         ready.*is_awaited = false;
                                         serve(number);
                                     }));
        };
        await_once(&ControlLink::awaits_bytes, Watcher::wait_read);
        if (!link->connection->is_idle()) await_once(&ControlLink::awaits_room, Watcher::wait_write);
    }

    ControlThread thread_;
    int rank_;
    std::size_t ranks_;
    bool has_standby_;
    ContactInfo contact_;  ///< For all standbys.
    Endpoint first_coordinator_;
    std::optional<CoordinatorServer> standby_;
    boost::asio::steady_timer timer_{thread_.context()};
    bool has_made_room_ = false;

    std::mutex mutex_;
    Follower follower_;
    std::map<int, std::shared_ptr<ControlLink>> links_;
    std::vector<Message> inbox_;
    std::function<void()> notify_;
    std::function<void(const Message&)> take_trace_;
    std::atomic<std::uint64_t> closed_links_ = 0;
    bool has_failed_ = false;
    std::exception_ptr error_;
};

CoordinatorClient::CoordinatorClient(ControlSetup setup, int rank, std::chrono::milliseconds liveness) {
    if (setup.connection) state_ = std::make_unique<State>(std::move(setup), rank, std::min(liveness, longest_timeout));
}

CoordinatorClient::~CoordinatorClient() = default;

bool CoordinatorClient::has_standby() const noexcept { return exists() && state_->has_standby(); }

void CoordinatorClient::watch(std::function<void()> notify) {
    if (exists()) state_->watch(std::move(notify));
}

void CoordinatorClient::watch_trace(std::function<void(const Message&)> take) {
    if (exists()) state_->watch_trace(std::move(take));
}

void CoordinatorClient::tell_standby(const TraceSession& session) {
    if (has_standby()) state_->set_trace_session(session);
}

std::uint64_t CoordinatorClient::closed_links() const noexcept { return exists() ? state_->closed_links() : 0; }

void CoordinatorClient::send(const Message& message) noexcept try {
    if (exists()) state_->send(message);
} catch (const std::exception&) {
    state_->drop_out(std::current_exception());  // a rank whose messages may be lost cannot stay in the job
}

void CoordinatorClient::drop_out() noexcept {
    if (exists()) state_->drop_out(nullptr);
}

bool CoordinatorClient::is_drained() { return !exists() || state_->is_drained(); }

std::vector<Message> CoordinatorClient::receive() { return exists() ? state_->receive() : std::vector<Message>(); }

}  // namespace tutti::detail
