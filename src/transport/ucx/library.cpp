#include "transport/ucx/library.hpp"

#include "base/log.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "transport/ucx/ucx_transport.hpp"

#include <tutti/error.hpp>

#include <dlfcn.h>
#include <ucm/api/ucm.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

namespace tutti::detail::ucx {
namespace {

constinit std::optional<Library> loaded_library;
thread_local bool thread_is_muted = false;
constinit thread_local unsigned memory_shortages_of_thread = 0;
std::atomic<unsigned> descriptor_shortages = 0;

/// In the Python package, the folder in which pip puts UCX's wheel. In any other build it is empty.
constexpr auto wheel_folder = std::string_view(UCX_WHEEL_FOLDER);

[[noreturn]] void throw_unusable(std::string_view reason, std::string_view advice) {
    throw Error(Errc::system, fmt::format("a job on several hosts needs UCX 1.{} or later: {}. {}",
                                          oldest_minor_version, reason, advice));
}

/// Loads nothing. With RTLD_NOLOAD the loader still searches, and reports an error only if it finds no such file.
bool loader_finds(const std::string& library) {
    return dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr || dlerror() == nullptr;
}

/// The system's UCX goes before the wheel's, which has no InfiniBand.
std::string path_of(const char* name) {
    const std::string folder(wheel_folder);
    const bool takes_wheel = !folder.empty() && !loader_finds("libucp.so.0") && loader_finds(folder + "libucp.so.0");
    return takes_wheel ? folder + name : name;
}

void* open_library(const char* name) {
    if (void* handle = dlopen(path_of(name).c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    throw_unusable(dlerror(),
                   fmt::format("Install it (on Debian, libucx0), {}or add its folder to LD_LIBRARY_PATH",
                               wheel_folder.empty() ? "" : "run `pip install libucx-cu12` (it needs no GPU), "));
}

/// Whether a message tells the user nothing to act on. UCX has no codes for its messages, so this goes by their text.
bool is_noise(std::string_view message) {
    static constexpr auto marks = std::to_array<std::string_view>({
        // A peer has gone, which the transport reports in its own way.
        "Connection refused",
        "Connection reset",
        "Broken pipe",
        "not connected",
        "Endpoint timeout",
        "was unsuccessful",
        ": UNKNOWN (",
        // Another port of the range will be tried.
        "Address already in use",
        "uct_iface_open(tcp/",
        // tutti's settings for TCP found no use, because only other devices were chosen.
        "RX_SEG_SIZE=",
        "CONN_NB=",
    });
    return std::ranges::any_of(marks, [&](auto mark) { return message.find(mark) != std::string_view::npos; });
}

/// Sees every message first, and leaves it to the other handlers as it is.
ucs_log_func_rc_t note_memory_shortage(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                                       ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                                       const char* format, va_list /*arguments*/) noexcept {
    if (level <= UCS_LOG_LEVEL_ERROR && std::string_view(format).find("ailed to allocate") != std::string_view::npos)
        ++memory_shortages_of_thread;
    return UCS_LOG_FUNC_RC_CONTINUE;
}

ucs_log_func_rc_t forward_message(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                                  ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                                  const char* format, va_list arguments) noexcept {
    static const bool everything = std::getenv("UCX_LOG_LEVEL") != nullptr;
    constexpr std::string_view prefix = "UCX: ";
    std::array<char, 1024> text{};
    std::vsnprintf(std::ranges::copy(prefix, text.data()).out, text.size() - prefix.size(), format, arguments);
    const std::string_view message = text.data();
    const bool is_repeated = message.find("open files") != std::string_view::npos && descriptor_shortages++ > 0;
    if (everything || !(thread_is_muted || is_repeated || is_noise(message))) {
        log(level <= UCS_LOG_LEVEL_ERROR ? LogLevel::error : LogLevel::warning, message);
        if (level <= UCS_LOG_LEVEL_ERROR) flush_log();  // UCX may abort next
    }
    return UCS_LOG_FUNC_RC_STOP;
}

/// Loads libucp so that it does not patch mmap and its kin, which it does only to keep a cache of registered memory.
/// tutti registers its own buffers once, and a program's for one message at a time.
void* open_without_memory_hooks() {
    // libucm refers to libucs, which loads it. Where it was linked to bind at once it cannot go first, and the hooks
    // stay.
    void* hooks = dlopen(path_of("libucm.so.0").c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (hooks == nullptr) return open_library("libucp.so.0");
    ucm_global_config_t* const options = Symbol{hooks, "ucm_global_opts"};
    void (*const initialize)(const ucm_global_config_t*) = Symbol{hooks, "ucm_set_global_opts"};

    // libucm is initialized only once, so the call that libucs makes while loading installs nothing. That call does
    // reset the options.
    options->enable_events = 0;
    initialize(options);
    void* handle = open_library("libucp.so.0");
    options->enable_events = 0;
    return handle;
}

void* open_without_side_effects() {
    const SignalBlock block;
    stack_t signal_stack{};
    sigaltstack(nullptr, &signal_stack);

    void* handle = std::getenv("UCX_MEM_EVENTS") != nullptr ? open_library("libucp.so.0") : open_without_memory_hooks();

    // UCX must put the handlers back itself, or it would do so at exit, over any that the program installs later.
    void (*const restore_signal_handlers)() = Symbol{handle, "ucs_debug_disable_signals"};
    restore_signal_handlers();
    sigaltstack(&signal_stack, nullptr);

    if (std::getenv("UCX_LOG_FILE") == nullptr) {
        void (*const push_log_handler)(ucs_log_func_t) = Symbol{handle, "ucs_log_push_handler"};
        push_log_handler(forward_message);
    }
    return handle;
}

/// UCX's handlers are a stack, with its default at the bottom. A program that popped its own handler would remove one
/// of tutti's above it instead.
bool has_log_handler_of_program(void* handle) {
    const decltype(&ucs_log_num_handlers) count_handlers = Symbol{handle, "ucs_log_num_handlers"};
    return count_handlers() > 1;
}

Library load() {
    const bool program_loaded_it = dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) != nullptr;
    void* handle = program_loaded_it ? open_library("libucp.so.0") : open_without_side_effects();

    const decltype(&ucp_get_version) get_version = Symbol{handle, "ucp_get_version"};
    unsigned major_version = 0;
    unsigned minor_version = 0;
    unsigned release = 0;
    get_version(&major_version, &minor_version, &release);
    if (major_version != 1 || minor_version < oldest_minor_version)
        throw_unusable(fmt::format("the installed one is {}.{}.{}", major_version, minor_version, release),
                       "Upgrade it, or add the folder of a later one to LD_LIBRARY_PATH");
    if (!program_loaded_it || !has_log_handler_of_program(handle)) {
        void (*const push_log_handler)(ucs_log_func_t) = Symbol{handle, "ucs_log_push_handler"};
        push_log_handler(note_memory_shortage);
    }
    return {handle, minor_version};
}

}  // namespace

const Library& load_library() {
    static const Library& loaded = loaded_library.emplace(load());
    return loaded;
}

const Library& library() noexcept { return *loaded_library; }

void check(ucs_status_t status, std::string_view action) {
    if (status != UCS_OK)
        throw Error(Errc::system, fmt::format("cannot {}: {}", action, library().status_string(status)));
}

unsigned memory_shortages() noexcept { return memory_shortages_of_thread; }

Muted::Muted() noexcept : was_muted_(std::exchange(thread_is_muted, true)) {}
Muted::~Muted() { thread_is_muted = was_muted_; }

}  // namespace tutti::detail::ucx

unsigned tutti::detail::ucx_descriptor_shortages() noexcept { return ucx::descriptor_shortages; }
