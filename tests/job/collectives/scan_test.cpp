#include <array>
#include <complex>
#include <functional>
#include <limits>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a scan gives each member its prefix, and an exclusive one gives rank 0 the identity") {
    const Job job;
    const std::array in{job.rank + 1.0};
    std::array out{-1.0};
    job.world.scan(in, out).get();
    CHECK(out[0] == (job.rank + 1) * (job.rank + 2) / 2.0);
    job.world.scan(in, out, {.op = Op::average}).get();
    CHECK(out[0] == job.rank / 2.0 + 1);
    job.world.exclusive_scan(in, out).get();
    CHECK(out[0] == job.rank * (job.rank + 1) / 2.0);
    job.world.exclusive_scan(in, out, {.op = Op::min}).get();
    CHECK(out[0] == (job.rank == 0 ? std::numeric_limits<double>::infinity() : 1));

    out[0] = -1;
    job.world.exclusive_scan(in, out, std::plus<>()).get();
    CHECK(out[0] == (job.rank == 0 ? -1 : job.rank * (job.rank + 1) / 2.0));
}

TEST_CASE("complex numbers are added, multiplied and averaged, but have no minimum") {
    const Job job;
    using Complex = std::complex<float>;
    const Complex mine(static_cast<float>(job.rank), 1);
    CHECK(job.world.allreduce_value(mine).get() == Complex(3, 3));
    CHECK(job.world.allreduce_value(mine, {.op = Op::average}).get() == Complex(1, 1));
    CHECK(job.world.allreduce_value(mine, {.op = Op::product}).get() == Complex(-3, 1));
    check_error(error_of(job.world.allreduce_value(mine, {.op = Op::min})), Errc::invalid_argument,
                {"complex64", "no order"});
}

TEST_CASE("a scan refuses an op that it cannot do, and members must agree on its kind") {
    const Job job;
    std::array data{1.0F};
    check_error(error_of(job.world.duplicate().exclusive_scan(data, data, {.op = Op::average})), Errc::invalid_argument,
                {"no identity"});
    check_error(error_of(job.world.duplicate().scan(data, data, {.op = Op::adasum})), Errc::invalid_argument,
                {"adasum"});
    const Error error = error_of([&] {
        (job.is_last() ? job.world.exclusive_scan(data, data) : job.world.scan(data, data)).get();
        job.world.barrier().get();
    });
    check_error(error, Errc::mismatch, {"exclusive_scan"});
}
