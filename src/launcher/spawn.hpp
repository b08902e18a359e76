// Starting one process.
#pragma once

#include <tutti/error.hpp>

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace tutti::detail {

struct SpawnOptions {
    std::vector<std::string> command{};
    std::vector<std::string> environment{};
    std::array<int, 3> streams{};        ///< Become its stdin, stdout and stderr.
    std::vector<unsigned> processors{};  ///< Empty leaves it unbound.
    pid_t group = 0;                     ///< The process group to join, or 0 for one of its own.
    bool detached = false;               ///< Gives it a session of its own instead, and so no terminal.
    bool ignores_user_signals = false;
    rlimit descriptor_limit{};
};

/// The program is missing or cannot be executed.
class CannotExecute : public Error {
public:
    CannotExecute(const std::string& program, int cause);

    /// What a shell would exit with: 127 for a missing program, or else 126.
    int status() const noexcept { return status_; }

private:
    int status_;
};

/// Returns once the program is executing, with no signal blocked, and none ignored unasked. The kernel kills it
/// when the calling thread ends. Throws `CannotExecute`, or another `Error`.
pid_t spawn_process(const SpawnOptions& options);

/// The path of this program. The working directory must still be the one that it started in.
std::string own_program();

struct Pipe {
    Descriptor reader;
    Descriptor writer;
};

/// Both ends are close-on-exec.
Pipe make_pipe();

/// Lets this process hold `count` descriptors, or throws. Returns the limit as it was.
rlimit reserve_descriptors(rlim_t count);

}  // namespace tutti::detail
