// Takes the log's records to the sink and to stderr. Each of the two has a queue, and a thread that exists while the
// queue has records. A slow reader or sink holds up other threads only within the limits below.
#pragma once

#include <tutti/log.hpp>

namespace tutti::detail {

/// Never waits for the writer, and may be called under any lock.
void queue_log_record(const LogRecord& record) noexcept;

/// Waits up to a second until the queued records are written, for a thread whose program may be about to end abruptly.
/// After a wait in vain, no call waits until the sink or stderr has caught up.
void flush_log() noexcept;

/// For the end of a runtime, after which the program may destroy what its sink refers to. Gives the sink five seconds
/// for the queued records, sends the rest to stderr, and flushes. Waits for a running call of the sink until that call
/// is five seconds old.
void drain_log() noexcept;

/// For a process that is about to end. Drains and removes the sink, and waits for stderr: ten seconds in
/// all calls together. `exit` and `quick_exit` call it.
void finish_log() noexcept;

/// See `set_log_sink`.
void redirect_log(LogSink sink);

}  // namespace tutti::detail
