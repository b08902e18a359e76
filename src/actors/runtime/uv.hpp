// Owners for libuv's loop and handles.
#pragma once

#include <tutti/error.hpp>

#include <uv.h>

#include <memory>

#include "base/text.hpp"

namespace tutti::detail {

inline void check_uv(int status) {
    if (status < 0) throw Error(Errc::system, fmt::format("cannot set up an event loop: {}", uv_strerror(status)));
}

/// Its handles are destroyed before it.
class UvLoop {
public:
    UvLoop() { check_uv(uv_loop_init(&loop_)); }
    UvLoop(const UvLoop&) = delete;

    ~UvLoop() {
        while (uv_loop_close(&loop_) == UV_EBUSY) uv_run(&loop_, UV_RUN_NOWAIT);  // lets the handles finish closing
    }

    uv_loop_t* get() noexcept { return &loop_; }

private:
    uv_loop_t loop_{};
};

struct CloseHandle {
    template <class Handle>
    void operator()(Handle* handle) const noexcept {
        uv_close(reinterpret_cast<uv_handle_t*>(handle),
                 [](uv_handle_t* closed) { delete reinterpret_cast<Handle*>(closed); });
    }
};

template <class Handle>
using UvHandle = std::unique_ptr<Handle, CloseHandle>;

/// Calls `initialize(loop, handle, arguments...)`, and stores `owner` in the handle.
template <class Handle, class... Parameters, class... Arguments>
UvHandle<Handle> open_handle(int (*initialize)(uv_loop_t*, Handle*, Parameters...), uv_loop_t* loop, void* owner,
                             Arguments... arguments) {
    auto handle = std::make_unique<Handle>();
    check_uv(initialize(loop, handle.get(), arguments...));
    handle->data = owner;
    return UvHandle<Handle>(handle.release());
}

/// A libuv callback that calls `method` on the handle's owner.
template <class Owner, void (Owner::*method)() noexcept>
inline constexpr auto calls = [](auto* handle, auto... /*ignored*/) { (static_cast<Owner*>(handle->data)->*method)(); };

}  // namespace tutti::detail
