// What lets a trace go on under another coordinator.
#pragma once

#include <cstdint>
#include <string>

namespace tutti::detail {

/// One trace, whichever process writes it.
struct TraceIdentity {
    std::string token{};      ///< Random, and written at the start of the file. Empty if there is no trace.
    std::string file{};       ///< As the first coordinator has opened it.
    std::int64_t origin = 0;  ///< When the trace begins, on that coordinator's clock.
};

/// The events that a rank sends at one time. It may send them again, until it hears that they are written.
struct TraceBatch {
    std::int64_t process = 0;  ///< See `TracedRank`.
    std::uint64_t number = 0;  ///< Each process counts from 1.
    std::string events{};      ///< From `Recorder::take`.
};

}  // namespace tutti::detail
