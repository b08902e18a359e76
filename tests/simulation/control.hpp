#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "control/succession/follower.hpp"
#include "server.hpp"

namespace tutti::detail::simulation {

/// One rank's control plane: the rounds of its start-up, and then a real `Follower` with a real standby.
class Control final : Follower::Driver {
public:
    /// The first message that `deliver` gets is the rank's first set, or `Refused`.
    Control(Job& job, int rank, std::function<void(Message)> deliver);

    void start();
    void tell_coordinator(const Message& message);
    void end();

    Server& standby() { return standby_; }

private:
    struct Link {
        Server* server = nullptr;
        std::shared_ptr<Server::Line> line{};
        int number = 0;  ///< Tells it from earlier links to the same server.
    };

    void open_link(int rank, const std::string& address) override;
    void close_link(int link) override;
    void send(int link, const Message& message) override;
    void deliver(Message message) override;
    void tell_standby(const Gone& gone) override { standby_.note_gone(gone); }
    void tell_standby(RankLoss loss) override { standby_.lose(std::move(loss)); }

    void on_message(int link, Message message);
    void on_closed(int link, bool is_refused);
    void hear_at_start(Message message);
    void come_in(const Reconfigured& world);
    void tick();

    Job& job_;
    int rank_;
    std::function<void(Message)> deliver_;
    Server standby_;
    std::optional<Follower> follower_;
    std::map<int, Link> links_;
    int links_made_ = 0;
    int rounds_ = 0;
    int unanswered_beats_ = 0;  // of a replacement that waits
    std::vector<Message> early_messages_;
};

}  // namespace tutti::detail::simulation
