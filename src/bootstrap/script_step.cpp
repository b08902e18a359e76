#include "bootstrap/script_step.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/deadline.hpp"
#include "base/descriptor.hpp"
#include "base/file_io.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "control/key.hpp"

namespace tutti::detail {

namespace {

/// A started step holds a shared lock on its job's byte of the folder.
struct flock lock_for(const std::string& job, short type) noexcept {
    return byte_lock(static_cast<off_t>(std::hash<std::string>()(job) >> 2), type);
}

}  // namespace

ScriptStep::ScriptStep()
    : folder_(::open(variable_value("PMIX_SERVER_TMPDIR").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
      job_(fingerprint(variable_value("PMIX_NAMESPACE"))) {}

long ScriptStep::begin(unsigned rank, std::chrono::milliseconds timeout) const {
    const Deadline deadline(timeout);
    while (true) {
        struct flock lock = lock_for(job_, F_WRLCK);
        if (::fcntl(folder_, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) break;
        if (deadline.has_passed()) {
            throw Error(Errc::timeout,
                        fmt::format("the job cannot start: process {} has not ended the script's previous "
                                    "program within {}; if that takes so long, raise TUTTI_STARTUP_TIMEOUT",
                                    lock.l_pid, duration_text(timeout)));
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    // The rank's file has a byte for each step.
    const std::string name = fmt::format("tutti.{}.{}", job_, rank);
    const Descriptor file(
        ::openat(folder_, name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    return ::write(file.get(), ".", 1) == 1 ? ::lseek(file.get(), 0, SEEK_CUR) - 1 : 0;
}

void ScriptStep::note_started() const noexcept {
    struct flock lock = lock_for(job_, F_RDLCK);
    ::fcntl(folder_, F_SETLK, &lock);
}

}  // namespace tutti::detail
