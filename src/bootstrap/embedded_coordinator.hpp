// The coordinator in rank 0, for a job that `tutti run` did not start.
//
// It runs on a thread that takes no signals, and belongs to the process, not to a Runtime: ranks may join again, and
// leaving waits for nobody. It is the exit of the process that waits, for the other ranks to go or `timeout` to pass.
// A forked child has neither the thread nor its sockets.
#pragma once

#include <string>

#include "bootstrap/settings.hpp"
#include "control/listener.hpp"

namespace tutti::detail {

/// There must be none yet.
void start_embedded_coordinator(int size, SocketListener listener, std::string key, const Settings& settings);

/// Waits for the other ranks as the exit would, if there is one.
void end_embedded_coordinator() noexcept;

/// A process that exits while it is in the job is lost, and waits for nobody.
void set_embedding_rank_in_job(bool is_in_job) noexcept;

}  // namespace tutti::detail
