#include "sockets.hpp"

namespace tutti::detail::simulation {

void Sockets::signal_kernel(const std::shared_ptr<Stream>& stream, std::function<void()> arrive) {
    if (is_cut(*stream)) {
        held_.emplace_back(stream, std::move(arrive));
        return;
    }
    stream->last_arrival = std::max(stream->last_arrival, timeline_.now() + random_.up_to(scenario_.message_delay));
    timeline_.at(stream->last_arrival, std::move(arrive));
}

void Sockets::write(const std::shared_ptr<Stream>& stream, std::function<void()> arrive) {
    if (stream->is_closed) return;
    signal_kernel(stream, [this, stream, arrive = std::move(arrive)]() mutable {
        if (!stream->is_reset) run_in(stream->to, std::move(arrive));
    });
}

void Sockets::close(const std::shared_ptr<Stream>& stream, std::function<void()> arrive) {
    if (std::exchange(stream->is_closed, true)) return;
    stream->is_reset = is_cut(*stream) && random_.one_in(2);
    signal_kernel(stream,
                  [this, stream, arrive = std::move(arrive)]() mutable { run_in(stream->to, std::move(arrive)); });
}

void Sockets::run_in(int process, std::function<void()> action) {
    if (has_ended(process)) return;
    if (const auto waiting = frozen_.find(process); waiting != frozen_.end())
        return waiting->second.push_back(std::move(action));
    action();
}

void Sockets::set_frozen(int process, bool is_frozen) {
    if (is_frozen) {
        frozen_.try_emplace(process);
    } else if (auto waiting = frozen_.extract(process)) {
        for (auto& action : waiting.mapped()) run_in(process, std::move(action));
    }
}

void Sockets::heal() {
    cuts_.clear();
    for (auto& [stream, arrive] : std::exchange(held_, {})) signal_kernel(stream, std::move(arrive));
}

}  // namespace tutti::detail::simulation
