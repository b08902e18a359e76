// A rank of a PMIx launcher may be a script that runs one program after another. PMIx knows only the rank, so the
// programs keep track of each other in the launcher's folder for this host, which the launcher removes at its end.
// Where there is no such folder, each program counts as the first.
#pragma once

#include <chrono>
#include <string>

namespace tutti::detail {

class ScriptStep {
public:
    ScriptStep();

    /// Waits until no other process of this host is in a step that has started. Returns how many steps `rank` had
    /// begun before. Throws `Errc::timeout`.
    long begin(unsigned rank, std::chrono::milliseconds timeout) const;

    /// All ranks have begun this step. It ends with this process, whatever children that has forked.
    void note_started() const noexcept;

private:
    int folder_;       ///< It is left open: the lock must last as long as PMIx's socket, which only the exit closes.
    std::string job_;  ///< Other jobs may have the same folder.
};

}  // namespace tutti::detail
