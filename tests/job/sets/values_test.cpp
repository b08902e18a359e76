// Values, votes, and the ways to write a call inside `co_await`.
#include <array>
#include <bitset>
#include <complex>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

enum class Phase : std::uint8_t { warm_up, train };

struct Point {
    int x, y;
    bool operator==(const Point&) const = default;
};

struct Tree {
    std::string label;
    std::vector<Tree> children;
    bool operator==(const Tree&) const = default;
};

void tutti_serialize(auto& archive, Tree& tree) { archive(tree.label, tree.children); }

/// Trivially copyable, but only a part of it travels.
struct Cached {
    int kept = 0;
    int cache = 0;
};

void tutti_serialize(auto& archive, Cached& value) { archive(value.kept); }

/// Types whose bytes the members cannot tell apart before they read them.
template <class T>
struct Boxed {
    T content{};
};

template <class T>
void tutti_serialize(auto& archive, Boxed<T>& box) {
    archive(box.content);
}

struct Unserializable {
    std::string text;
};

template <class T>
concept Sendable = requires(ProcessSet set, T& value) {
    set.broadcast_value(value);
    set.allgather_value(value);
};

static_assert(Sendable<int> && Sendable<const std::string> && Sendable<Tree> && !Sendable<Unserializable>);
static_assert(!Sendable<int*> && !Sendable<const char*> && !Sendable<int Point::*> && !Sendable<decltype("text")>);
static_assert(!Sendable<std::string_view> && !Sendable<std::span<int>> && !Sendable<std::unique_ptr<int>>);
static_assert(!Sendable<std::reference_wrapper<int>> && !Sendable<std::vector<int>::iterator>);
static_assert(!Sendable<std::initializer_list<int>> && !Sendable<Buffer> && !Sendable<ProcessSet>);
static_assert(!Sendable<std::vector<int*>> && !Sendable<std::optional<std::string_view>>);
static_assert(!Sendable<std::array<int*, 2>> && !Sendable<std::tuple<int&>> && !Sendable<std::map<int, const char*>>);

/// A field in the middle of a plain struct, behind an array.
template <class Field>
struct Holding {
    int first;
    char name[12];  // NOLINT(modernize-avoid-c-arrays)
    Field field;
    double last = 1;
};

struct Derived : Holding<void*> {};

struct Large {
    std::array<float, 1000> numbers;
    char text[4096];  // NOLINT(modernize-avoid-c-arrays)
};

static_assert(!Sendable<Holding<int*>> && !Sendable<Holding<std::string_view>> && !Sendable<Holding<void (*)()>>);
static_assert(!Sendable<Holding<Holding<const char*>>> && !Sendable<Holding<std::array<int*, 2>>>);
static_assert(!Sendable<Holding<std::optional<int*>>> && !Sendable<std::vector<Derived>>);
static_assert(Sendable<Holding<bool>> && Sendable<Holding<Point>> && Sendable<Holding<std::optional<bool>>>);
static_assert(Sendable<Holding<std::chrono::seconds>> && Sendable<Holding<float16>> && Sendable<Large>);
static_assert(Sendable<Holding<std::complex<float>>> && Sendable<Holding<std::bitset<9>>> && Sendable<Holding<Phase>>);

template <class B>
concept Groupable = requires { group(std::declval<B>()); };

template <class B>
concept Shapeable = requires { shaped(std::declval<B>(), 1, 1); };

template <class B>
concept Postable = requires(ProcessSet set) { set.send(std::declval<B>(), 0); };

template <class G>
concept ReducibleGroup = requires(ProcessSet set) { set.allreduce_grouped(std::declval<G>()); };

using Floats = std::vector<float>;
static_assert(Groupable<Floats&> && Groupable<std::span<float>> && !Groupable<Floats> && !Groupable<float*>);
static_assert(Shapeable<Floats&> && !Shapeable<Floats> && Postable<const Floats&> && !Postable<Floats>);
static_assert(ReducibleGroup<std::vector<Floats>&> && ReducibleGroup<std::vector<std::span<float>>>);
static_assert(!ReducibleGroup<std::vector<Floats>> && !ReducibleGroup<std::array<Floats, 2>>, "they own the elements");
static_assert(!ReducibleGroup<const std::vector<Floats>&> && !ReducibleGroup<std::array<ConstBuffer, 2>>);

/// `value_of(rank)` arrives from every root, and from all ranks at once.
template <class Make>
void check_travels(const ProcessSet& set, Make value_of) {
    const auto all = set.allgather_value(value_of(set.rank())).get();
    REQUIRE(std::ssize(all) == set.size());
    for (int root = 0; root < set.size(); ++root) {
        CHECK(static_cast<bool>(all[root] == value_of(root)));
        CHECK(static_cast<bool>(set.broadcast_value(value_of(set.rank()), {.root = root}).get() == value_of(root)));
    }
}

/// Rank 0 broadcasts a `Boxed<Sent>`, which the others take for a `Boxed<Read>`.
template <class Read, class Sent>
void check_unreadable(const Job& job, Sent content, std::string_view part) {
    if (job.rank == 0) {
        CHECK(job.world.broadcast_value(Boxed<Sent>{content}).get().content == content);
    } else {
        const Error error = error_of(job.world.broadcast_value(Boxed<Read>{}));
        check_error(error, Errc::invalid_argument, {"value from rank 0", part});
        CHECK(error.ranks() == std::vector{0});
    }
}

Task<> await_buffers(ProcessSet world) {
    const int size = world.size();
    std::vector<float> weights(6, 1);
    std::array<std::int64_t, 1> steps{2};
    co_await world.allreduce(weights, {.op = Op::average, .postscale = 3, .name = "weights", .timeout = 60s});
    co_await world.allreduce(shaped(weights, 2, 3), {.op = Op::max});
    co_await world.broadcast(Buffer(weights.data(), weights.size(), ElementType::float32), {.root = size - 1});
    co_await world.allreduce_grouped(group(weights, steps));
    CHECK(weights == std::vector<float>(6, 3.0F * static_cast<float>(size)));
    CHECK(steps[0] == 2 * size);

    std::vector<std::vector<int>> layers{{1}, {2, 3}};
    co_await world.allreduce_grouped(layers, {.name = "layers " + std::to_string(size)});
    CHECK(layers[1][1] == 3 * size);

    const auto [values, counts] = co_await world.allgather_ragged(shaped(weights, 3, 2));
    CHECK(std::ssize(values) == 6 * size);
    CHECK(counts == std::vector<std::size_t>(size, 3));
    const std::vector<std::size_t> splits(size, 6);
    const Ragged<float> dealt = co_await world.alltoall_ragged(values, splits);
    CHECK(dealt.counts == splits);

    int from_left = -1;
    const int me = world.rank();
    co_await when_all(world.send(std::span(&me, 1), (me + 1) % size, {.tag = 7}),
                      world.receive(std::span(&from_left, 1), (me + size - 1) % size, {.tag = 7}));
    CHECK((from_left + 1) % size == me);
}

Task<> await_values(ProcessSet world) {
    const std::string text(100, 'x');
    const ProcessSet half = co_await world.split(world.rank() % 2);
    const std::string path = co_await half.broadcast_value(text + std::to_string(half.rank()), {.root = 0});
    CHECK(path == text + "0");

    const Tree mine{text, {}};
    const std::vector<Tree> trees = co_await world.duplicate().allgather_value(mine);
    CHECK(std::ranges::count(trees, mine) == world.size());

    const auto [every, some] = co_await when_all(world.all(world.rank() == 0), world.any(world.rank() == 0));
    CHECK(every == (world.size() == 1));
    CHECK(some);
    co_await world.host_set().barrier({.name = "saved"});
}

}  // namespace

TEST_CASE("trivially copyable values travel") {
    const Job job;
    check_travels(job.world, [](int rank) { return rank % 2 == 0; });
    check_travels(job.world, [](int rank) { return rank % 2 == 0 ? Phase::train : Phase::warm_up; });
    check_travels(job.world, [](int rank) { return Point{rank, -rank}; });
    check_travels(job.world, [](int rank) { return std::array{std::complex(0.5, 1.0 * rank), std::complex(1.0)}; });
}

TEST_CASE("strings and containers travel, empty or large, and may differ in size") {
    const Job job;
    check_travels(job.world, [](int /*rank*/) { return std::string(); });
    check_travels(job.world, [](int rank) { return std::string(rank, '\0'); });
    check_travels(job.world, [](int rank) { return std::vector(rank == 0 ? 700'001 : rank - 1, 0.5 + rank); });
    check_travels(job.world, [](int rank) {
        return std::tuple(std::vector<bool>(rank + 9, rank % 2 == 0), std::deque{rank, 1}, std::list(rank, Point{1, 2}),
                          std::set{rank, 2}, std::multimap<int, int>{{1, rank}, {1, -1}},
                          std::unordered_map<int, std::string>{{rank, "a"}, {-1, ""}});
    });
}

TEST_CASE("optionals, pairs, tuples and arrays travel, nested in any way") {
    const Job job;
    check_travels(job.world, [](int rank) {
        std::array<std::optional<std::optional<int>>, 3> levels{};
        levels[1].emplace();
        levels[2].emplace(rank);
        const std::map<std::string, std::vector<std::string>> index{{"", {}}, {std::to_string(rank), {"a", ""}}};
        return std::tuple(levels, std::pair(rank, index), std::vector<std::tuple<>>(rank));
    });
}

TEST_CASE("a user's type travels as its tutti_serialize says") {
    const Job job;
    check_travels(job.world, [](int rank) { return Tree{"root", std::vector(rank, Tree{"branch", {{"leaf", {}}}})}; });
    const Cached got = job.world.broadcast_value(std::vector{Cached{job.rank + 1, 9}}).get().at(0);
    CHECK(got.kept == 1);
    CHECK(got.cache == 0);
}

TEST_CASE("a value is copied in the call") {
    const Job job;
    std::string text(100, 'a');
    Future<std::string> one = job.world.broadcast_value(text);
    Future<std::vector<std::string>> all = job.world.allgather_value(text);
    text.assign(100, 'b');
    CHECK(all.get().back() == std::string(100, 'a'));
    CHECK(one.get() == std::string(100, 'a'));
}

TEST_CASE("a value that is not what it claims to be is refused") {
    const Job job;
    check_unreadable<std::string>(job, std::uint64_t{1}, "claims more bytes than arrived");
    check_unreadable<std::vector<double>>(job, std::uint64_t{1} << 61, "claims more bytes than arrived");
    check_unreadable<std::vector<std::tuple<>>>(job, ~std::uint64_t{}, "claims more bytes than arrived");
    check_unreadable<std::uint64_t>(job, 'x', "claims more bytes than arrived");
    check_unreadable<char>(job, std::uint64_t{1}, "leaves bytes unread");
}

TEST_CASE("plain structs travel whatever their fields") {
    const Job job;
    using Fields = Holding<Holding<std::optional<std::chrono::seconds>>>;
    const Fields sent{1, "outer", {2, "inner", std::chrono::seconds(job.rank + 3)}};
    CHECK(job.world.broadcast_value(sent).get().field.field == std::chrono::seconds(3));
    CHECK(job.world.broadcast_value(Holding<std::complex<float>>{1, "", {2, 3}}).get().field.imag() == 3);
    CHECK(job.world.broadcast_value(Holding<float16>{4, "", {}}).get().first == 4);
    Large large{};
    large.text[4095] = job.rank == 0 ? 'a' : 'b';
    CHECK(job.world.broadcast_value(large).get().text[4095] == 'a');
}

TEST_CASE("structs of one size with other fields are a mismatch") {
    const Job job;
    SKIP_IF(job.size == 1);
    const Error error = job.is_last() ? error_of(job.world.allgather_value(Holding<float>{}))
                                      : error_of(job.world.allgather_value(Holding<int>{}));
    check_error(error, Errc::mismatch, {"32-byte{int32,", "*12,float32,float64}", "*12,int32,float64}"});
}

TEST_CASE("all and any decide alike on every member") {
    const Job job;
    for (int ayes = 0; ayes <= job.size; ++ayes) {
        CHECK(job.world.all(job.rank < ayes).get() == (ayes == job.size));
        CHECK(job.world.any(job.rank >= job.size - ayes).get() == (ayes > 0));
    }
}

TEST_CASE("the forms that the guide shows work inside co_await") {
    Job job;
    job.runtime.run(await_buffers(job.world));
    job.runtime.run(await_values(job.world));
}

TEST_CASE("one number is reduced, and a future says whether it has an operation") {
    const Job job;
    Future<int> sum = job.world.allreduce_value(job.rank + 1);
    CHECK(sum.valid());
    CHECK(sum.get() == job.triangle());
    CHECK(!sum.valid());
    CHECK(job.world.allreduce_value(0.5 * job.rank, {.op = Op::max}).get() == 0.5 * (job.size - 1));
}
