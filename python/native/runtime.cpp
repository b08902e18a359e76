#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tutti/runtime.hpp>

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <utility>

#include "argument.hpp"
#include "waiting.hpp"

namespace tutti::python {

namespace {

/// An object with `set(key, value)` and `get(key, seconds)`, which the caller of `join` keeps alive.
class PythonStore final : public Store {
public:
    explicit PythonStore(nb::handle store) noexcept : store_(store) {}

    void set(std::string_view key, std::string_view value) override {
        use([&](nb::handle store) { store.attr("set")(key, value); });
    }

    std::optional<std::string> get(std::string_view key, std::chrono::milliseconds wait) override {
        std::optional<std::string> value;
        use([&](nb::handle store) {
            if (!nb::try_cast(store.attr("get")(key, std::chrono::duration<double>(wait).count()), value))
                throw std::runtime_error("its get() returned neither a str nor None");
        });
        return value;
    }

    /// Call it with the GIL. Later calls fail, which ends a join that was interrupted.
    void let_go() noexcept { store_ = {}; }

private:
    void use(const auto& function) {
        std::string problem = "the program has stopped waiting for it";
        with_gil([&] {
            try {
                if (!store_.is_valid()) return;
                function(nb::borrow(store_));
                problem.clear();
            } catch (const std::exception& error) {
                problem = error.what();
            }
        });
        if (!problem.empty()) throw std::runtime_error(problem);
    }

    nb::handle store_;
};

LogLevel log_level_named(const std::string& name) {
    for (auto level = LogLevel::debug; level <= LogLevel::off; level = LogLevel(static_cast<int>(level) + 1)) {
        if (name_of(level) == name) return level;
    }
    throw Error(Errc::invalid_argument, "log_level is '" + name + "', but must be debug, info, warning, error or off");
}

/// Removes the setting `name` from `settings`.
template <class T>
void take_setting(nb::dict& settings, const char* name, std::optional<T>& field) {
    if constexpr (std::same_as<T, std::chrono::milliseconds>) {
        if (const auto seconds = take_keyword<double>(settings, name)) field = duration_of(*seconds, name);
    } else if constexpr (std::same_as<T, LogLevel>) {
        if (const auto level = take_keyword<std::string>(settings, name)) field = log_level_named(*level);
    } else {
        field = take_keyword<T>(settings, name);
    }
}

Config config_of(nb::dict& settings) {
    Config config;
    take_setting(settings, "timeout", config.timeout);
    take_setting(settings, "stall_warning", config.stall_warning);
    take_setting(settings, "liveness", config.liveness);
    take_setting(settings, "startup_timeout", config.startup_timeout);
    take_setting(settings, "algorithm", config.algorithm);
    take_setting(settings, "lanes", config.lanes);
    take_setting(settings, "threads", config.threads);
    take_setting(settings, "hierarchical", config.hierarchical);
    take_setting(settings, "group_size", config.group_size);
    take_setting(settings, "reproducible", config.reproducible);
    take_setting(settings, "interface", config.interface);
    take_setting(settings, "ports", config.ports);
    take_setting(settings, "encrypt", config.encrypt);
    take_setting(settings, "flight_recorder", config.flight_recorder);
    take_setting(settings, "tuning", config.tuning);
    take_setting(settings, "log_level", config.log_level);
    take_setting(settings, "trace", config.trace);
    take_setting(settings, "rank", config.rank);
    take_setting(settings, "size", config.size);
    take_setting(settings, "coordinator", config.coordinator);
    take_setting(settings, "key", config.key);
    if (!settings.empty()) nb::raise_type_error("tutti has no setting %s", nb::repr(settings.keys()[0]).c_str());
    return config;
}

/// Shares its runtime with the threads that join and leave, which outlast a call that was interrupted.
class Rank {
public:
    Rank(nb::dict settings, nb::handle store) {
        Config config = config_of(settings);
        const auto adapter = std::make_shared<PythonStore>(store);
        if (!store.is_none()) config.store = adapter;
        try {
            call_interruptibly([runtime = runtime_, config] { runtime->emplace(config); });
        } catch (const nb::python_error&) {
            adapter->let_go();
            throw;
        }
    }

    Rank(const Rank&) = delete;
    Rank& operator=(const Rank&) = delete;

    ~Rank() {
        const WithoutGil released;  // leaving waits for callbacks
        runtime_.reset();
    }

    const Runtime& runtime() const { return runtime_->value(); }

    void leave(bool after_exception) {
        call_interruptibly([runtime = runtime_, after_exception] {
            after_exception ? detail::leave_after_exception(runtime->value()) : runtime->value().leave();
        });
    }

private:
    std::shared_ptr<std::optional<Runtime>> runtime_ = std::make_shared<std::optional<Runtime>>();
};

}  // namespace

void bind_runtime(nb::module_& module) {
    module.def("fail_at_exit", [] { Py_AtExit([] { std::exit(EXIT_FAILURE); }); });
    nb::class_<Rank>(module, "Runtime")
        .def(nb::init<nb::dict, nb::handle>(), nb::arg("settings"), nb::arg("store").none())
        .def("leave", &Rank::leave)
        .def("world", [](const Rank& rank) { return rank.runtime().world(); })
        .def("transport_to", [](const Rank& rank,
                                Any other) { return rank.runtime().transport_to(argument<int>(other, "world_rank")); })
        .def("flight_record", [](const Rank& rank) { return rank.runtime().flight_record(); });
}

}  // namespace tutti::python
