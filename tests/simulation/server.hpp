#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "control/coordinator/coordinator.hpp"
#include "sockets.hpp"

namespace tutti::detail::simulation {

class Job;

/// A real coordinator or standby, with the part of its server.
class Server {
public:
    /// A rank's connection to it.
    struct Line {
        ClientId client = 0;
        std::shared_ptr<Sockets::Stream> up{};
        std::shared_ptr<Sockets::Stream> down{};
        std::function<void(Message)> on_message{};
        std::function<void(bool is_refused)> on_closed{};
        bool is_dismissed = false;
    };

    Server(Job& job, int process, std::optional<StandbyRole> standby);

    std::shared_ptr<Line> connect(int rank, std::function<void(Message)> on_message,
                                  std::function<void(bool)> on_closed);
    void send(const std::shared_ptr<Line>& line, const Message& message);
    void hang_up(const std::shared_ptr<Line>& line);

    void lose(RankLoss loss);
    void note_gone(const Gone& gone);
    void close();

    int process() const { return process_; }

private:
    void apply_effects();

    Job& job_;
    int process_;
    Coordinator coordinator_;
    std::map<ClientId, std::shared_ptr<Line>> lines_;
    ClientId next_client_ = 0;
    Time next_tick_ = never;
    bool is_closed_ = false;
};

}  // namespace tutti::detail::simulation
