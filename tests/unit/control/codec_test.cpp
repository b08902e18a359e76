#include "control/codec.hpp"

#include <cstring>
#include <random>

#include "unit/control/checks.hpp"

using namespace std::literals;
using namespace tutti;
using namespace tutti::detail;

namespace {

constexpr std::uint64_t largest = ~std::uint64_t{0};
constexpr std::string_view odd_bytes = "\xff\0\xc3(\n"sv;

std::vector<Message> samples() {
    const std::string odd(odd_bytes);
    const SetRecord record{largest, {0, 2}, 42, {{41, largest - 1, "allreduce", odd, {{"count", "300"}}, "a.cpp:1"}}};
    const Fault fault{Errc::mismatch, odd, {2}};
    const Gone gone{1, true, odd, {{largest, 2}}, true, largest};
    const JobView view{largest, {0, 2}};
    return {Join{-1, 3, 4ms, 5h, odd, odd},
            Offer{odd},
            Heartbeat{1ns, 2h, 3s},
            Waiting{1, {2}, 3},
            Answer{1, record},
            Leave{{record}, odd, {{2, largest}}},
            SetFailed{1, {2, 3}, 4, fault},
            Offers{{odd, ""}, 2},
            Refused{fault},
            Inquire{1, 2, 3, true},
            Absent{1, 2, {3}},
            gone,
            LeaveAck{},
            Challenge{odd, odd},
            Proof{odd, odd},
            CallOrder{{{7, 42, {0, 2}, {{3, 41, true, "allreduce #41"}}}}},
            Ready{},
            LinkDown{3},
            Reconfigure{1, largest, {0, 2}, 41, odd, fault, true, 1, largest - 1, {4, -1}},
            Withdraw{largest, fault},
            ReconfigureWaiting{1, largest},
            StatusQuery{{1, 2}},
            PeerStatus{2, odd, {largest}},
            Reconfigured{largest, {0, 4}, 1, {4, -1}, {{4, {odd, ""}}}, fault},
            TraceQuery{-5, 3, odd},
            TraceEvents{{odd, "file", 6}, {3, largest, odd}},
            TraceAnswer{-5, 7, true, {odd, "file", 6}, 1, fault},
            MemberOrder{largest, {2, 0}},
            Standbys{{{2, odd}}},
            ProposeView{view},
            AcceptView{largest},
            CommitView{},
            FinalRecord{2, record},
            Greeting{2},
            StateReport{4ms, view, {view}, {{4, odd}}, {{largest, {0, 4}}}, {largest}},
            TraceAck{largest, true}};
}

Message decode(std::string_view frame) {
    Decoder decoder;
    decoder.append(frame);
    std::optional<Message> message = decoder.next();
    if (!message) throw std::logic_error("the frame is not whole");
    return *message;
}

}  // namespace

TEST_CASE("every kind of message comes through a stream that is cut after each byte") {
    REQUIRE(samples().size() == std::variant_size_v<Message>);
    Decoder decoder;
    for (const Message& message : samples()) {
        const std::string frame = encode(message);
        for (const char byte : frame) {
            REQUIRE_FALSE(decoder.next());
            decoder.append({&byte, 1});
        }
        const Message decoded = decoder.next().value_or(Offer{"none"});
        CHECK(decoded.index() == message.index());
        CHECK(encode(decoded) == frame);
    }
}

TEST_CASE("strings keep any bytes, and numbers all their bits") {
    const SetRecord record = std::get<Leave>(decode(encode(samples()[5]))).sets.at(0);
    CHECK(record.set == largest);
    CHECK(record.members == Ranks{0, 2});
    CHECK(record.begun == 42);
    const CallRecord& call = record.calls.at(0);
    CHECK(call.sequence == 41);
    CHECK(call.digest == largest - 1);
    CHECK(call.operation == "allreduce");
    CHECK(call.name == std::string(odd_bytes));
    CHECK(call.fields.at(0).second == "300");
    CHECK(call.place == "a.cpp:1");
}

TEST_CASE("a trace's events of any length come through, and only whole") {
    for (const std::size_t length : {0, 255, 256, 65'535, 65'536, 200'000}) {
        const std::string text(length, '\xdb');
        const std::string body = encode(TraceEvents{.batch = {.events = text}}).substr(frame_header_size);
        CHECK(std::get<TraceEvents>(decode(frame_of(body))).batch.events == text);
        for (const std::size_t size : {std::size_t{3}, body.size() - 1, body.size() + 1})
            CHECK_THROWS_AS(decode(frame_of((body + 'x').substr(0, size))), Error);
    }
}

TEST_CASE("a body that is cut short or runs on is refused") {
    for (const Message& message : samples()) {
        const std::string body = encode(message).substr(frame_header_size);
        for (std::size_t size = 0; size < body.size(); ++size)
            CHECK_THROWS_AS(decode(frame_of(body.substr(0, size))), Error);
        CHECK_THROWS_AS(decode(frame_of(body + '\0')), Error);
    }
}

TEST_CASE("bytes that are no message are refused") {
    CHECK_THROWS_AS(decode("G"), Error);
    CHECK_THROWS_AS(decode(frame_of(std::string(1, std::variant_size_v<Message>))), Error);  // an unknown kind
    // A string, a list of numbers and a list of structs that claim to be vast.
    for (const Message& message : {Message(Offer{}), Message(StatusQuery{}), Message(CallOrder{})}) {
        for (const std::uint64_t count : {largest, largest / 4 + 1, std::uint64_t{1} << 32}) {
            std::string frame = encode(message);
            std::memcpy(&frame[frame_header_size + 1], &count, sizeof count);
            CHECK(error_of([&] { decode(frame); }).code() == Errc::system);
        }
    }
}

TEST_CASE("a damaged body gives a message or an Error, and nothing worse") {
    std::mt19937 random(1);
    int refused = 0;
    for (const Message& message : samples()) {
        for (int trial = 0; trial < 300; ++trial) {
            std::string body = encode(message).substr(frame_header_size);
            body[random() % body.size()] = static_cast<char>(random());
            try {
                decode(frame_of(body));
            } catch (const Error&) {
                ++refused;
            }
        }
    }
    CHECK(refused > 0);
}

TEST_CASE("another version of the protocol is named") {
    std::string frame = encode(Heartbeat{});
    frame[3] = 99;
    const Error error = error_of([&] { decode(frame); });
    CHECK(error.code() == Errc::mismatch);
    CHECK(has(error.what(), "version 99"));
}

TEST_CASE("a message past the size limit is refused at both ends") {
    CHECK(error_of([] { encode(Offer{std::string(largest_body, 'x')}); }).code() == Errc::invalid_argument);
    CHECK_THROWS_AS(decode(encode(Heartbeat{}).substr(0, 4) + "\xff\xff\xff\x7f"), Error);
}
