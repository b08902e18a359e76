// The operation behind `async_wait`.
#pragma once

#include <tutti/future.hpp>
#include <tutti/options.hpp>
#include <tutti/when_any.hpp>

#include <utility>  // first, since Boost 1.81 and earlier use it without including it

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/execution/context.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/query.hpp>
#include <boost/asio/system_executor.hpp>

#include <chrono>
#include <concepts>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <unordered_set>

namespace tutti::detail {

template <class T>
using AsioValue = std::conditional_t<std::default_initializable<T>, T, std::optional<T>>;

template <class T>
struct AsioSignatureOf {
    using Type = void(std::exception_ptr, AsioValue<T>);
};

template <>
struct AsioSignatureOf<void> {
    using Type = void(std::exception_ptr);
};

template <class T>
using AsioSignature = typename AsioSignatureOf<T>::Type;

class AsioWait {
public:
    virtual ~AsioWait() = default;

    /// Aborts the operation, and returns once it has ended. The handler is not posted any more.
    virtual void give_up() noexcept = 0;
};

/// Owns a context's unfinished waits, so that none outlives the context.
class AsioWaits final : public boost::asio::execution_context::service {
public:
    using key_type = AsioWaits;
    static inline boost::asio::execution_context::id id;

    explicit AsioWaits(boost::asio::execution_context& context) : service(context) {}

    template <class Executor>
    static AsioWaits& of(const Executor& executor) {
        namespace asio = boost::asio;
        if constexpr (requires {
                          {
                              asio::query(executor, asio::execution::context)
                          } -> std::convertible_to<asio::execution_context&>;
                      }) {
            asio::execution_context& context = asio::query(executor, asio::execution::context);
            return asio::use_service<AsioWaits>(context);
        } else {
            return of(asio::system_executor());
        }
    }

    void add(std::shared_ptr<AsioWait> wait) {
        const std::scoped_lock hold(mutex_);
        waits_.insert(std::move(wait));
    }

    void remove(const std::shared_ptr<AsioWait>& wait) {
        const std::scoped_lock hold(mutex_);
        waits_.erase(wait);
    }

private:
    /// All end before any handler is destroyed, since one handler may own the buffers of another.
    void shutdown() override {
        for (const auto& wait : waits_) wait->give_up();
        waits_.clear();
    }

    std::mutex mutex_;
    std::unordered_set<std::shared_ptr<AsioWait>> waits_;
};

template <class T, class Handler, class Executor>
class AsioWaitFor final : public AsioWait, public std::enable_shared_from_this<AsioWaitFor<T, Handler, Executor>> {
public:
    AsioWaitFor(Handler handler, const Executor& executor, Future<T> future)
        : handler_(std::move(handler)), work_(executor), waits_(AsioWaits::of(executor)), future_(std::move(future)) {}

    void start() {
        constexpr std::chrono::microseconds brief_wait{20};  // a small operation ends sooner than a thread wakes
        if (!future_.valid() || future_.wait_for(brief_wait)) {
            enlist();
            return post();
        }
        // `when_any` leaves the future here, where a cancellation can reach it.
        Future<std::size_t> finished = when_any(future_);
        const std::scoped_lock hold(link_->mutex);
        std::move(finished).then([link = link_](Future<std::size_t> /*finished*/) {
            const std::scoped_lock held(link->mutex);
            if (link->wait != nullptr) std::exchange(link->wait, nullptr)->post();
        });
        enlist();
        link_->wait = this;
    }

private:
    /// How tutti's callback reaches a wait, which its context may destroy at any time.
    struct Link {
        std::mutex mutex;
        AsioWaitFor* wait = nullptr;
    };

    void enlist() {
        waits_.add(this->shared_from_this());
        if (auto slot = boost::asio::get_associated_cancellation_slot(handler_); slot.is_connected()) {
            slot.assign([weak = this->weak_from_this()](boost::asio::cancellation_type type) {
                if (const auto wait = weak.lock()) wait->cancel(type);
            });
        }
    }

    void cancel(boost::asio::cancellation_type type) {
        if (!!(type & boost::asio::cancellation_type::terminal)) return future_.abort();
        if (!!type) future_.cancel();
    }

    /// Also waits for a callback that is in the middle of posting.
    void unlink() noexcept {
        const std::scoped_lock hold(link_->mutex);
        link_->wait = nullptr;
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): `wait_for` throws only for an empty future
    void give_up() noexcept override {
        unlink();
        future_.abort();
        if (future_.valid()) future_.wait_for(forever);
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): a handler that cannot be posted would be a silent hang
    void post() try {
        boost::asio::post(work_.get_executor(), [weak = this->weak_from_this()] {
            if (const auto wait = weak.lock()) wait->complete();
        });
    } catch (const std::bad_alloc&) {
        work_.reset();  // the handler will never run, so the context must not wait for it
        throw_out_of_memory();
    }

    void complete() {
        unlink();
        boost::asio::get_associated_cancellation_slot(handler_).clear();
        waits_.remove(this->shared_from_this());
        std::exception_ptr error;
        std::optional<std::conditional_t<std::is_void_v<T>, bool, AsioValue<T>>> value;
        try {
            if constexpr (std::is_void_v<T>) {
                future_.get();
            } else {
                value.emplace(future_.get());
            }
        } catch (...) {
            error = std::current_exception();
        }
        if constexpr (std::is_void_v<T>) {
            std::move(handler_)(error);
        } else {
            std::move(handler_)(error, value ? std::move(*value) : AsioValue<T>());
        }
    }

    Handler handler_;
    boost::asio::executor_work_guard<Executor> work_;
    AsioWaits& waits_;
    std::shared_ptr<Link> link_ = std::make_shared<Link>();
    Future<T> future_;  // goes first, since the handler may own its buffers
};

template <class Fallback>
class AsioInitiation {
public:
    explicit AsioInitiation(Fallback fallback) noexcept : fallback_(std::move(fallback)) {}

    template <class Handler, class T>
    void operator()(Handler&& handler, Future<T> future) const {
        const auto executor = boost::asio::get_associated_executor(handler, fallback_);
        using Wait = AsioWaitFor<T, std::decay_t<Handler>, std::remove_const_t<decltype(executor)>>;
        std::make_shared<Wait>(std::forward<Handler>(handler), executor, std::move(future))->start();
    }

private:
    Fallback fallback_;
};

}  // namespace tutti::detail
