// What the handles of tutti.h point to.
#pragma once

#include <tutti/tutti.h>
#include <tutti/future.hpp>
#include <tutti/process_set.hpp>
#include <tutti/ragged.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "api/c/errors.hpp"

// NOLINTBEGIN(readability-identifier-naming): tutti.h names them

struct tutti_set {
    tutti::ProcessSet set;
};

struct tutti_ragged {
    tutti::Ragged<std::byte> parts;
};

/// A `Future` of any value, and the place where the program wants that value.
struct tutti_future {
    virtual ~tutti_future() = default;

    virtual tutti::Future<>& operation() noexcept = 0;

    /// Waits, and writes the value or throws the error.
    virtual void get() = 0;

    /// See `tutti_then`. It leaves this object empty.
    virtual void then(tutti_callback callback, void* context) = 0;
};

// NOLINTEND(readability-identifier-naming)

namespace tutti::detail::c {

inline const ProcessSet& set_of(const tutti_set* set) { return required(set, "set").set; }

std::optional<bool> switch_of(tutti_switch value, std::string_view field);

// Each waits for a future, and gives its value to the program.

inline void deliver(Future<>& future, std::nullptr_t /*no_place*/) { future.get(); }
inline void deliver(Future<bool>& future, bool* place) { *place = future.get(); }
inline void deliver(Future<ProcessSet>& future, tutti_set** place) { *place = new tutti_set{future.get()}; }

inline void deliver(Future<Ragged<std::byte>>& future, tutti_ragged** place) {
    *place = new tutti_ragged{future.get()};
}

inline void deliver(Future<Received>& future, tutti_received* place) {
    const Received received = future.get();
    *place = {received.from, received.count};
}

/// The program's reduction, as the context of an `ArrayCombine`.
struct OwnReduction {
    tutti_combine combine;
    void* context;
};

template <class T, class Place>
class FutureHandle final : public tutti_future {
public:
    FutureHandle(Future<T>&& future, Place place, std::unique_ptr<OwnReduction>&& reduction) noexcept
        : reduction_(std::move(reduction)), future_(std::move(future)), place_(place) {}

    Future<>& operation() noexcept override { return Access::operation_of(future_); }
    void get() override { deliver(future_, place_); }

    void then(tutti_callback callback, void* context) override {
        std::move(future_).then([callback, context, place = place_, kept = std::move(reduction_)](Future<T> finished) {
            callback(guarded("tutti_then", [&] { deliver(finished, place); }), context);
        });
    }

private:
    std::unique_ptr<OwnReduction> reduction_;  // outlives the operation
    Future<T> future_;
    Place place_;
};

/// Gives the program a handle to `started`, or waits for it if the program wants none.
template <class T, class Place>
void hand_out(Future<T> started, Place place, tutti_future** future, std::unique_ptr<OwnReduction>&& reduction = {}) {
    if (future == nullptr) return deliver(started, place);
    *future = new FutureHandle<T, Place>(std::move(started), place, std::move(reduction));
}

}  // namespace tutti::detail::c
