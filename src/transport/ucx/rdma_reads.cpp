#include "transport/ucx/rdma_reads.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

#include <tutti/error.hpp>

#include <dlfcn.h>

namespace tutti::detail::ucx {
namespace {

/// Before Linux 5.12, libibverbs keeps registered pages from a forked child, which would then lack the program's
/// buffers and whatever shares their pages.
bool is_safe_to_fork() noexcept {
    constexpr int fork_unneeded = 2;  // of `enum ibv_fork_status`
    const std::unique_ptr<void, int (*)(void*)> verbs(::dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
    void* const fork_status = verbs ? ::dlsym(verbs.get(), "ibv_is_fork_initialized") : nullptr;
    return fork_status != nullptr && reinterpret_cast<int (*)()>(fork_status)() == fork_unneeded;
}

}  // namespace

std::unique_ptr<RdmaReads> RdmaReads::make(const InterfaceSelection& selection, int size) {
    std::string obstacle = "that needs Linux 5.12 and rdma-core 35, or a forked child would lack the buffers";
    try {
        const Muted muted;
        if (is_safe_to_fork()) return std::make_unique<RdmaReads>(selection, size);
    } catch (const Error& error) {
        obstacle = error.what();
    }
    log(LogLevel::info, fmt::format("RDMA does not read the program's buffers in place: {}", obstacle));
    return nullptr;
}

RdmaReads::RdmaReads(const InterfaceSelection& selection, int size)
    : context_(make_reading_context(selection)),
      serving_(make_worker(context_.get(), {})),
      reading_(make_worker(context_.get(), {})),
      exposed_(context_.get(), address_of(serving_.get())),
      reader_(context_.get(), reading_.get(), size),
      can_read_(size) {}

// The worker's last callbacks use the reader, whose keys are the worker's.
RdmaReads::~RdmaReads() {
    reader_.drop_reads();
    reading_.reset();
}

/// The serving worker only answers peers that connect. Their reads do not pass through it.
bool RdmaReads::serve_peers() noexcept {
    const Muted muted;
    return library().worker_progress(serving_.get()) != 0;
}

bool RdmaReads::poll(FrameSink& sink) {
    const bool has_served = !exposed_.empty() && serve_peers();
    return (reader_.has_work() && reader_.progress(sink)) || has_served;
}

bool RdmaReads::arm() {
    if (serve_peers() || reader_.progress_without_sink()) return false;
    return arm_worker(serving_.get()) && arm_worker(reading_.get());
}

std::array<int, 2> RdmaReads::descriptors() const {
    return {descriptor_of(serving_.get()), descriptor_of(reading_.get())};
}

bool RdmaReads::finish_closing() noexcept {
    reader_.progress_without_sink();
    return reader_.idle();
}

}  // namespace tutti::detail::ucx
