#pragma once

#include <tutti/error.hpp>

#include <functional>
#include <memory>
#include <string>

#include "trace/file.hpp"

namespace tutti::detail {

/// Opens and writes a trace file on a thread of its own, so that a slow disk holds up nobody. The handlers run on that
/// thread, in the order of the calls. They must not wait, or call the writer.
class TraceWriter {
public:
    /// The thread begins with `open`. Throws `Errc::system` if there can be no thread.
    explicit TraceWriter(std::function<std::unique_ptr<TraceFile>()> open);

    TraceWriter(const TraceWriter&) = delete;
    TraceWriter& operator=(const TraceWriter&) = delete;

    /// Waits for nothing. No handler runs afterwards, and what is still queued is dropped.
    ~TraceWriter();

    /// `handler` gets the file's path, or else the error that `open` threw.
    void when_open(std::function<void(const std::string& path, const Error* error)> handler);

    /// Whether the file could not be opened or read. Batches then go nowhere.
    bool has_failed() const;

    /// `on_written` gets what `TraceFile::append` returns. The queue is bounded only by callers that wait for it.
    void append(TraceBatch batch, std::function<void(bool has_earlier)> on_written);

    /// Waits up to a second for the queued batches to be written and for the file to be unlocked.
    void finish();

private:
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace tutti::detail
