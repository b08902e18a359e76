#include <stdexcept>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

Task<int> await_other_thread(Promise& promise, std::jthread& other) {
    int value = 0;
    Future<> future = promise.future();
    const auto start = [](Promise& kept, std::jthread& thread, int& written) -> Task<> {
        thread = std::jthread([&] {
            written = 7;
            kept.fulfil();
        });
        co_return;
    };
    co_await when_all(std::move(future), start(promise, other, value));
    co_return value;
}

}  // namespace

TEST_CASE("another thread fulfils a promise, for get and for co_await") {
    Job job;
    for (int turn = 0; turn < 100; ++turn) {
        Promise promise;
        Future<> future = promise.future();
        CHECK_FALSE(future.ready());
        int value = 0;
        const std::jthread other([&] {
            value = 7;
            promise.fulfil();
        });
        future.get();
        CHECK(value == 7);

        Promise awaited;
        std::jthread third;
        CHECK(job.runtime.run(await_other_thread(awaited, third)) == 7);
    }
}

TEST_CASE("the first end of a promise counts, and it has one future") {
    const Job job;
    Promise promise;
    promise.fail(std::make_exception_ptr(std::range_error("mine")));
    promise.fulfil();
    CHECK_THROWS_AS(promise.future().get(), std::range_error);
    check_error(error_of([&] { (void)promise.future(); }), Errc::invalid_argument, {"already"});
}

TEST_CASE("a promise that is dropped fails its future") {
    const Job job;
    check_error(error_of([] {
                    Future<> future = Promise().future();
                    future.get();
                }),
                Errc::aborted, {"destroyed"});
    Promise promise;
    Future<> future = promise.future();
    promise = Promise();
    check_error(error_of(std::move(future)), Errc::aborted, {"destroyed"});
}

TEST_CASE("an exception that destroys the future calls the promise's abort, if it has one") {
    const Job job;
    const auto give_up = [](Promise& promise) {
        const Future<> future = promise.future();
        throw std::range_error("mine");
    };
    Promise plain;
    CHECK_THROWS_AS(give_up(plain), std::range_error);

    bool has_stopped = false;
    std::jthread stopper;
    Promise lending([&] {
        stopper = std::jthread([&] {
            has_stopped = true;
            lending.fulfil();
        });
    });
    CHECK_THROWS_AS(give_up(lending), std::range_error);
    CHECK(has_stopped);
}

TEST_CASE("a promise outlives its runtime, but needs one to be made") {
    std::optional<Runtime> runtime(std::in_place);
    Promise promise;
    Future<> future = promise.future();
    runtime.reset();
    CHECK_FALSE(future.ready());
    const std::jthread other([&] { promise.fulfil(); });
    CHECK_NOTHROW(future.get());
    check_error(error_of(Promise().future()), Errc::closed);
}
