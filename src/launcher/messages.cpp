#include "launcher/messages.hpp"

#include <tutti/error.hpp>

#include <boost/endian/conversion.hpp>
#include <boost/mp11/algorithm.hpp>
#include <nlohmann/json.hpp>

#include <array>
#include <cstdint>

#include "base/text.hpp"
#include "control/msgpack.hpp"

template <>
struct nlohmann::adl_serializer<std::chrono::milliseconds> {
    static void to_json(json& packed, std::chrono::milliseconds time) { packed = time.count(); }
    static void from_json(const json& packed, std::chrono::milliseconds& time) {
        time = std::chrono::milliseconds(packed.get<std::int64_t>());
    }
};

namespace tutti::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Audience, wants_tags, out_is_terminal, error_is_terminal, rows, columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostShare, job_size, ranks, command, variables, virtual_hosts, bind, audience)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Arrival, first_rank, placement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AgentOrders, arrival, host_name, directory, share, key, leader, grace)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StartRanks, coordinator_port, coordinator)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SignalRanks, signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankEnded, rank, wait_status)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interrupted, signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobOutcome, status, summary)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Idle, replacements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Replacement, rank, replaces, index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KillRank, rank)
inline void to_json(nlohmann::json& /*packed*/, const Beat& /*message*/) {}
inline void from_json(const nlohmann::json& /*packed*/, Beat& /*message*/) {}

namespace {

using Json = nlohmann::json;

/// Raise its last byte with any change to notes.hpp.
constexpr std::string_view note_mark = "TTL\x02";
constexpr std::size_t largest_message = std::size_t{64} << 20;

[[noreturn]] void not_understood() {
    throw Error(Errc::system, "the launchers do not understand each other: use one version of tutti on all hosts");
}

/// MessagePack, since arguments and values need not be UTF-8.
std::string frame_around(const Json& content) {
    std::string body;
    Json::to_msgpack(content, body);
    std::array<unsigned char, message_header_size - note_mark.size()> size{};
    boost::endian::store_little_u32(size.data(), body.size());
    return std::string(note_mark) + std::string(size.begin(), size.end()) + body;
}

}  // namespace

std::string frame_of(const LauncherMessage& message) {
    return frame_around(
        std::visit([&](const auto& content) { return Json::array({message.index(), content}); }, message));
}

std::string frame_of(const AgentOrders& orders) { return frame_around(orders); }

std::size_t body_size(std::string_view header) {
    const auto size = boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&header[note_mark.size()]));
    if (!header.starts_with(note_mark) || size > largest_message) not_understood();
    return size;
}

LauncherMessage note_in(std::string_view body) try {
    const Json packed = read_msgpack(body).value_or(nullptr);
    const auto kind = packed.at(0).get<std::size_t>();
    if (kind >= std::variant_size_v<LauncherMessage>) not_understood();
    return boost::mp11::mp_with_index<std::variant_size_v<LauncherMessage>>(kind, [&](auto index) {
        return LauncherMessage(packed.at(1).get<std::variant_alternative_t<index, LauncherMessage>>());
    });
} catch (const Json::exception&) {
    not_understood();
}

AgentOrders orders_in(std::string_view body) try {
    return read_msgpack(body).value_or(nullptr).get<AgentOrders>();
} catch (const Json::exception&) {
    not_understood();
}

}  // namespace tutti::detail
