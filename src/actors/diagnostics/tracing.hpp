#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "control/coordinator_client.hpp"
#include "trace/file.hpp"
#include "trace/recorder.hpp"

namespace tutti::detail {

/// A rank's recorder, and a thread that carries its events to the coordinator. The thread never takes the engine lock,
/// so it goes on while the program hangs.
class Tracing {
public:
    /// Without a coordinator, it writes to `path` itself. Throws `Error`.
    Tracing(int rank, const TraceSession& session, CoordinatorClient& coordinator, const std::string& path);
    ~Tracing();

    const std::shared_ptr<Recorder>& recorder() const noexcept { return recorder_; }

    void on_answer(const TraceAnswer& answer);

    /// Ends the recording. The thread sends the remaining events, and then `is_delivered` is true.
    void close();
    bool is_delivered() const noexcept { return is_delivered_; }

private:
    enum class Stage : std::uint8_t { recording, closing, stopping };

    void enter(Stage stage);
    void deliver_until_closed();
    bool deliver();

    int rank_;
    TraceSession session_;
    CoordinatorClient& coordinator_;
    std::optional<TraceFile> file_;
    std::shared_ptr<Recorder> recorder_;

    std::mutex mutex_;
    std::condition_variable changed_;
    Stage stage_ = Stage::recording;
    std::atomic<bool> is_delivered_ = false;
    TraceTime next_query_ = 0;
    std::thread thread_;
};

}  // namespace tutti::detail
