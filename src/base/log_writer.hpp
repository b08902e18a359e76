// Takes the log's records to the sink or to stderr, on a thread that exists while there are records. Only that thread
// can be held up by a slow reader or sink.
#pragma once

#include <tutti/log.hpp>

namespace tutti::detail {

/// Never waits for the writer, and may be called under any lock.
void queue_log_record(const LogRecord& record) noexcept;

/// Waits until the queued records are written, for at most a second, and not at all if one record has taken that long
/// already. It is for a thread that is about to return to the program, and holds no lock.
void flush_log() noexcept;

/// For a process that is about to end. All calls together wait at most ten seconds. After five, the records that the
/// sink has not taken go to stderr. `exit`, `quick_exit` and `std::terminate` call it.
void finish_log() noexcept;

/// See `set_log_sink`.
void redirect_log(LogSink sink);

}  // namespace tutti::detail
