// The functions of tutti.h that join and leave a job, and those that need no job.
#include <tutti/tutti.h>
#include <tutti/config.hpp>
#include <tutti/log.hpp>
#include <tutti/mapped.hpp>
#include <tutti/runtime.hpp>
#include <tutti/version.hpp>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "api/c/handles.hpp"
#include "base/text.hpp"

struct tutti_runtime {  // NOLINT(readability-identifier-naming): tutti.h names it
    tutti::Runtime runtime;
};

namespace tutti::detail::c {

namespace {

class StoreOfFunctions final : public Store {
public:
    explicit StoreOfFunctions(const tutti_store& functions) : functions_(functions) {
        if (functions.set == nullptr) refuse_null("store->set");
        if (functions.get == nullptr) refuse_null("store->get");
    }

    void set(std::string_view key, std::string_view value) override {
        check("set", functions_.set(std::string(key).c_str(), value.data(), value.size(), functions_.context));
    }

    std::optional<std::string> get(std::string_view key, std::chrono::milliseconds wait) override {
        std::string value(most_bytes, '\0');
        std::size_t size = 0;
        const int status = functions_.get(std::string(key).c_str(), wait.count(), value.data(), value.size(), &size,
                                          functions_.context);
        if (status == TUTTI_ERROR_TIMEOUT) return std::nullopt;
        check("get", status);
        if (size > most_bytes)
            throw std::runtime_error(fmt::format("`get` found {} bytes, which tutti never set", size));
        value.resize(size);
        return value;
    }

private:
    static constexpr std::size_t most_bytes = 1 << 16;

    static void check(std::string_view function, int status) {
        if (status != TUTTI_OK) throw std::runtime_error(fmt::format("`{}` returned {}", function, status));
    }

    tutti_store functions_;
};

template <class T, class Field>
std::optional<T> unless_zero(Field field) {
    if (field == Field{}) return std::nullopt;
    return T(field);
}

static_assert(TUTTI_LOG_DEBUG == static_cast<int>(LogLevel::debug) + 1 &&
              TUTTI_LOG_OFF == static_cast<int>(LogLevel::off) + 1);

std::optional<LogLevel> log_level_of(tutti_log_level level) {
    if (level == 0) return std::nullopt;
    if (level < TUTTI_LOG_DEBUG || level > TUTTI_LOG_OFF) refuse_number("log_level", level, "a tutti_log_level");
    return static_cast<LogLevel>(level - 1);
}

Config config_of(const tutti_config& given) {
    using std::chrono::milliseconds;
    return {
        .timeout = unless_zero<milliseconds>(given.timeout_ms),
        .stall_warning = unless_zero<milliseconds>(given.stall_warning_ms),
        .liveness = unless_zero<milliseconds>(given.liveness_ms),
        .startup_timeout = unless_zero<milliseconds>(given.startup_timeout_ms),
        .algorithm = unless_zero<std::string>(given.algorithm),
        .lanes = unless_zero<int>(given.lanes),
        .hierarchical = switch_of(given.hierarchical, "hierarchical"),
        .group_size = unless_zero<int>(given.group_size),
        .reproducible = switch_of(given.reproducible, "reproducible"),
        .interface = unless_zero<std::string>(given.interface),
        .ports = unless_zero<std::string>(given.ports),
        .gpu = switch_of(given.gpu, "gpu"),
        .nccl_across_hosts = switch_of(given.nccl_across_hosts, "nccl_across_hosts"),
        .flight_recorder = given.flight_recorder == -1 ? 0 : unless_zero<int>(given.flight_recorder),
        .tuning = unless_zero<std::string>(given.tuning),
        .log_level = log_level_of(given.log_level),
        .trace = unless_zero<std::string>(given.trace),
        .rank = given.size != 0 ? given.rank : unless_zero<int>(given.rank),
        .size = unless_zero<int>(given.size),
        .coordinator = unless_zero<std::string>(given.coordinator),
        .key = unless_zero<std::string>(given.key),
        .store = given.store != nullptr ? std::make_shared<StoreOfFunctions>(*given.store) : nullptr,
        .threads = unless_zero<int>(given.threads),
        .encrypt = switch_of(given.encrypt, "encrypt"),
    };
}

}  // namespace

}  // namespace tutti::detail::c

using namespace tutti::detail::c;

const char* tutti_version() { return tutti::version().data(); }

tutti_status tutti_set_log_sink(tutti_log_sink sink, void* context) {
    return guarded(__func__, [&] {
        if (sink == nullptr) return tutti::set_log_sink({});
        tutti::set_log_sink([sink, context](const tutti::LogRecord& record) {
            sink(static_cast<int>(record.level) + 1, record.rank, std::string(record.message).c_str(), context);
        });
    });
}

tutti_status tutti_allocate_mapped(size_t bytes, void** memory) {
    return guarded(__func__, [&] {
        void*& place = required(memory, "memory");
        place = tutti::MappedAllocator<std::byte>().allocate(bytes);
    });
}

void tutti_free_mapped(void* memory, size_t bytes) {
    if (memory != nullptr) tutti::MappedAllocator<std::byte>().deallocate(static_cast<std::byte*>(memory), bytes);
}

tutti_status tutti_join(const tutti_config* config, tutti_runtime** runtime) {
    return guarded(__func__, [&] {
        tutti_runtime*& place = required(runtime, "runtime");
        place = new tutti_runtime{tutti::Runtime(config != nullptr ? config_of(*config) : tutti::Config{})};
    });
}

tutti_status tutti_leave(tutti_runtime** runtime) {
    std::unique_ptr<tutti_runtime> taken;  // outlives an exception, during which it would print its flight record
    return guarded(__func__, [&] {
        taken.reset(std::exchange(required(runtime, "runtime"), nullptr));
        required(taken.get(), "*runtime").runtime.leave();
    });
}

tutti_status tutti_world(const tutti_runtime* runtime, tutti_set** world) {
    return guarded(__func__, [&] {
        const tutti::Runtime& joined = required(runtime, "runtime").runtime;
        tutti_set*& place = required(world, "world");
        place = new tutti_set{joined.world()};
    });
}

tutti_status tutti_transport_to(const tutti_runtime* runtime, int world_rank, const char** name) {
    return guarded(__func__, [&] {
        required(name, "name") = required(runtime, "runtime").runtime.transport_to(world_rank).data();
    });
}
