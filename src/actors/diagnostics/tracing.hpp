#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "control/coordinator_client.hpp"
#include "trace/recorder.hpp"
#include "trace/writer.hpp"

namespace tutti::detail {

/// A rank's recorder, and a thread that carries its events to the coordinator. Neither the events nor the answers pass
/// the engine lock, so the trace goes on while the program hangs.
///
/// One batch is under way at a time. The rank keeps it until it is written, and sends it again to a new coordinator.
/// Meanwhile events wait in the recorder, whose capacity thus bounds the memory.
class Tracing {
public:
    /// Without a coordinator, it writes to `path` itself. Throws `Error`.
    Tracing(int rank, TraceSession session, CoordinatorClient& coordinator, const std::string& path);
    ~Tracing();

    const std::shared_ptr<Recorder>& recorder() const noexcept { return recorder_; }

    /// Ends the recording. Once the remaining events are written, or cannot be, `is_delivered` is true.
    void close();
    bool is_delivered() const noexcept { return is_delivered_; }

private:
    enum class Stage : std::uint8_t { recording, closing, stopping };

    /// What other threads tell this one.
    struct News {
        Stage stage = Stage::recording;
        std::optional<TraceAck> ack{};
        std::optional<ClockOffset::Reading> reading{};
    };

    void open_own_file(const std::string& path);
    void enter(Stage stage);
    void on_message(const Message& message);
    void deliver_until_closed();
    void take_news(const News& news);
    void note_time();
    bool take_batch();
    void send_batch();

    TracedRank rank_;
    TraceSession session_;
    CoordinatorClient& coordinator_;
    std::shared_ptr<Recorder> recorder_;

    std::mutex mutex_;
    std::condition_variable changed_;
    News news_;
    std::atomic<bool> is_delivered_ = false;

    TraceBatch batch_;                      // without events once it is written
    std::optional<std::uint64_t> sent_at_;  // the count of closed links
    TraceTime next_query_ = 0;
    std::optional<TraceWriter> writer_;
    std::thread thread_;
};

}  // namespace tutti::detail
