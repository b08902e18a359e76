#include "collectives/operations/signature.hpp"

#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

std::span<const std::size_t> row_extents_of(const View& buffer) noexcept {
    return buffer.shape != nullptr ? buffer.shape->extents().subspan(1) : std::span<const std::size_t>();
}

template <class Words>
std::uint64_t mix_all(std::uint64_t digest, const Words& words) noexcept {
    for (const auto word : words) digest = mix(digest, static_cast<std::make_unsigned_t<decltype(word)>>(word));
    return mix(digest, words.size());
}

/// Stands for the program's own combine, which members can compare no further.
constexpr Op combine_op{0xff};

/// Every call in a set's history keeps so many, and an inquiry sends them all to the coordinator. A digest stands for
/// the rest.
constexpr std::size_t most_shown_counts = 64;
constexpr const char* counts_label = "the digest of the counts";

std::string type_text(ElementType type, std::size_t element_size) {
    return type == ElementType::opaque ? fmt::format("{}-byte", element_size) : std::string(name_of(type));
}

/// A call without elements has another number there.
const char* count_label(Kind kind) noexcept {
    if (kind == Kind::admit) return "at_least";
    if (kind == Kind::connect) return "messages";
    return kind == Kind::launch_graph ? "the digest of the captured calls" : "count";
}

const char* residence_text(Residence residence) noexcept {
    switch (residence) {
    case Residence::host: return "the host (a rank that computes there needs TUTTI_GPU=0)";
    case Residence::device: return "the device";
    case Residence::device_lists: return "the device, in a list";
    case Residence::graph: return "a graph that is being captured";
    case Residence::graph_lists: return "a graph that is being captured, in a list";
    }
    return "unknown";
}

}  // namespace

std::string_view name_of(Kind kind) { return traits_of(kind).name; }

std::string place_text(const Where& where) {
    if (!where.text().empty()) return escape(where.text().substr(0, max_place_bytes));
    const std::string_view path = where.location().file_name();
    return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.location().line());
}

void Signature::assign(const Call& call, std::uint64_t before) {
    const View& buffer = call.kind == Kind::scatter || is_receive(call.kind) ? call.output : call.input;
    kind = call.kind;
    type = buffer.type;
    op = call.op;
    residence = call.residence;
    root = call.root;
    element_size = buffer.element_size;
    count = buffer.count;
    const bool is_plain = call.prescale == 1 && call.postscale == 1 && call.name.empty() && buffer.shape == nullptr &&
                          call.more == nullptr;
    if (!is_plain || has_rare_fields_) assign_rare_fields(call, buffer);

    if (is_message(kind)) {
        own_digest_ = message_digest(type, element_size);
    } else {
        const auto word = [](auto field) { return std::uint64_t{static_cast<std::uint32_t>(field)}; };
        own_digest_ = mix(
            mix(1, word(kind) | word(type) << 8 | word(op) << 16 | word(residence) << 24 | word(root) << 32), count);
        if (type == ElementType::opaque) own_digest_ = mix(own_digest_, element_size);
        if (has_rare_fields_) own_digest_ = mix_rare_fields(own_digest_);
    }
    assign_position(call, before);
}

void Signature::assign(const Call& call, std::uint64_t before, const Signature& first) {
    if (has_rare_fields_ || first.has_rare_fields_) copy_rare_fields(first);
    kind = first.kind;
    type = first.type;
    op = first.op;
    residence = first.residence;
    root = first.root;
    element_size = first.element_size;
    count = first.count;
    own_digest_ = first.own_digest_;
    assign_position(call, before);
}

void Signature::assign_position(const Call& call, std::uint64_t before) {
    number = call.tag;
    digest_ = is_message(kind) ? own_digest_ : mix(before, own_digest_);
    location_ = call.where.location();
    if ((call.where.text().size() | place_.size()) != 0) assign_place(call.where.text());
}

[[gnu::noinline]] void Signature::copy_rare_fields(const Signature& other) { *this = other; }

[[gnu::noinline]] void Signature::assign_place(std::string_view text) { place_ = text.substr(0, max_place_bytes); }

[[gnu::noinline]] void Signature::assign_rare_fields(const Call& call, const View& usual) {
    const View& buffer = kind == Kind::scatter_ragged_into ? call.output : usual;
    type = buffer.type;
    element_size = buffer.element_size;
    prescale = call.prescale;
    postscale = call.postscale;
    name_ = call.name.substr(0, max_name_bytes);
    const auto extents = row_extents_of(buffer);
    row_extents.assign(extents.begin(), extents.end());
    value_type.clear();
    lists = 0;
    shown_counts_.clear();
    buffer_count = 0;
    bits = 0;
    if (call.more != nullptr) {
        bits = call.more->bits;
        value_type = call.more->value_type;
        if (call.more->combine != nullptr) op = combine_op;
        if (call.more->combine != nullptr && value_type.empty()) value_type = call.more->combine->element_type;
        if (call.more->input_parts && kind != Kind::scatter) {  // the same as for one long buffer
            count = 0;
            for (const View& part : *call.more->input_parts) count += part.count;
        }
        const Family family = traits_of(kind).family;
        if (family == Family::ragged || family == Family::rooted_ragged || family == Family::value_reduction) count = 0;
        if (kind == Kind::allgather_ragged_into || kind == Kind::reduce_scatter_ragged) {
            const std::span<const std::size_t> counts = call.more->counts;
            lists = mix_all(1, counts);
            has_more_counts_ = counts.size() > most_shown_counts;
            shown_counts_.assign(counts.begin(), has_more_counts_ ? counts.begin() + most_shown_counts : counts.end());
        }
        buffer_count = call.more->inputs.size();
        for (const View& one : call.more->inputs) {
            count += one.count;
            lists = mix(mix(lists, one.element_size << 8 | static_cast<std::uint8_t>(one.type)), one.count);
            if (const auto row = row_extents_of(one); !row.empty()) lists = mix_all(lists, row);
        }
    }
    has_rare_fields_ = prescale != 1 || postscale != 1 || !name_.empty() || !extents.empty() || !value_type.empty() ||
                       lists != 0 || buffer_count > 0 || bits != 0;
}

[[gnu::noinline]] std::uint64_t Signature::mix_rare_fields(std::uint64_t digest) const noexcept {
    if (!has_rare_fields_) return digest;
    digest = mix(mix(digest, std::bit_cast<std::uint64_t>(prescale)), std::bit_cast<std::uint64_t>(postscale));
    digest = mix(digest, static_cast<std::uint32_t>(bits));
    return mix(mix_all(mix_all(mix_all(digest, name_), value_type), row_extents), lists);
}

/// It leaves out the count, which the message carries by itself.
[[gnu::noinline]] std::uint64_t Signature::message_digest(ElementType element_type, std::size_t size) const noexcept {
    return mix_rare_fields(mix(mix(1, static_cast<std::uint8_t>(element_type)), size));
}

/// A digest cannot be read, so this tries what the sender may have passed.
std::string Signature::explain_message(std::uint64_t theirs, std::size_t bytes,
                                       const std::set<std::string, std::less<>>& value_types) const {
    const std::string mine = kind == Kind::receive_value ? "it expects a value of type " + value_type
                                                         : fmt::format("it expects {}{} {} elements",
                                                                       kind == Kind::receive_up_to ? "at most " : "",
                                                                       count, type_text(type, element_size));
    Signature sent = *this;
    sent.value_type.clear();
    sent.has_rare_fields_ = !name_.empty() || !row_extents.empty();
    for (int code = 0; code <= static_cast<int>(ElementType::opaque); ++code) {
        const auto sent_type = static_cast<ElementType>(code);
        const std::size_t size = sent_type == type ? element_size : size_of(sent_type);
        if (theirs != sent.message_digest(sent_type, size)) continue;
        return fmt::format("{}, but the message has {} {} elements", mine, bytes / size, type_text(sent_type, size));
    }
    sent.row_extents.clear();
    sent.has_rare_fields_ = true;
    for (const std::string& sent_type : value_types) {
        sent.value_type = sent_type;
        if (theirs == sent.message_digest(ElementType::opaque, 1))
            return fmt::format("{}, but the message is a value of type {}", mine, sent_type);
    }
    const std::string name = name_.empty() ? "no name" : "the name " + quote(name_);
    if (kind == Kind::receive_value)
        return fmt::format("{} with {}, but the message is no such value, or has another name", mine, name);
    const std::string rows = row_extents.empty() ? "no shape" : fmt::format("rows of {}", fmt::join(row_extents, "x"));
    return fmt::format(
        "{} with {} and {}, but the message has another name, shape or element size, or comes from a "
        "member that has the set in another order",
        mine, name, rows);
}

std::string Signature::title(std::int64_t shown, std::span<const int> members) const {
    const std::string name = name_.empty() ? "" : fmt::format(" {}", quote(name_));
    const std::string set = fmt::format("on {{{}}} ({})", runs_text(members), place_text(where()));
    if (!is_message(kind)) return fmt::format("{} #{}{} {}", name_of(kind), shown, name, set);
    std::string peer = root == any_rank ? " from any rank" : "";
    if (root >= 0 && root < std::ssize(members))
        peer = fmt::format(" {} rank {}", is_receive(kind) ? "from" : "to", members[root]);
    return fmt::format("{}{}{} with tag {} {}", name_of(kind), name, peer, shown, set);
}

std::string Signature::size_text() const {
    if ((!value_type.empty() && op != combine_op) || count == 0 || kind >= Kind::admit) return {};
    return buffer_count > 0 ? fmt::format("{} elements in {} buffers", count, buffer_count)
                            : fmt::format("{} {}", count, type_text(type, element_size));
}

bool Signature::resembles(const Signature& other) const noexcept {
    return kind == other.kind && type == other.type && count == other.count && root == other.root &&
           name_ == other.name_ && (!is_message(kind) || number == other.number);
}

bool Signature::is_repeated_by(const Signature& other) const noexcept {
    return resembles(other) && location_.line() == other.location_.line() && place_ == other.place_ &&
           std::string_view(location_.file_name()) == other.location_.file_name();
}

CallFields fields_of(const Call& call) {
    Signature signature;
    signature.assign(call, 0);
    return static_cast<CallFields&&>(signature);
}

std::string explain_length(const CollectiveArguments& arguments, const Membership& membership, int sender,
                           std::size_t sent) {
    const int receiver = membership.members[membership.rank];
    if (arguments.collective == Collective::scatter) {
        return fmt::format("the counts of rank {} send {} elements to rank {}, whose output has {}", sender, sent,
                           receiver, arguments.output.blocks.count(membership.rank));
    }
    const std::size_t expected = arguments.output.blocks.count(membership.rank_of(sender));
    if (arguments.collective == Collective::gather)
        return fmt::format("rank {} sends {} elements to rank {}, whose counts expect {}", sender, sent, receiver,
                           expected);
    return fmt::format("the splits of rank {} send {} elements to rank {}, whose counts expect {}", sender, sent,
                       receiver, expected);
}

std::vector<std::pair<std::string, std::string>> field_texts(const CallFields& call) {
    return {
        {"the number of buffers", fmt::to_string(call.buffer_count)},
        {"element type", call.value_type.empty() ? type_text(call.type, call.element_size) : call.value_type},
        {"the shape of a row", fmt::format("[{}]", fmt::join(call.row_extents, "x"))},
        {count_label(call.kind), fmt::to_string(call.count)},
        {call.buffer_count > 0 ? "the digest of the buffers' types and shapes" : counts_label,
         fmt::format("{:x}", call.lists)},
        {"op", std::string(call.op == combine_op ? "a combine" : name_of(call.op))},
        {"prescale", fmt::to_string(call.prescale)},
        {"postscale", fmt::to_string(call.postscale)},
        {"bits", fmt::to_string(call.bits)},
        {"root", fmt::to_string(call.root)},
        {"the place of the buffers", residence_text(call.residence)},
    };
}

std::vector<std::pair<std::string, std::string>> field_texts(const Signature& call) {
    auto fields = field_texts(static_cast<const CallFields&>(call));
    if (call.shown_counts().empty()) return fields;
    fields.emplace(std::ranges::find(fields, counts_label, [](const auto& field) { return field.first; }),
                   "the list of counts",
                   fmt::format("[{}{}]", fmt::join(call.shown_counts(), ", "), call.has_more_counts() ? ", ..." : ""));
    return fields;
}

}  // namespace tutti::detail
