#include "control/msgpack.hpp"

namespace tutti::detail {

namespace {

/// The parser recurses, so nesting must be bounded before it builds anything.
class DepthCheck final : public nlohmann::json::json_sax_t {
public:
    bool start_array(std::size_t) override { return ++depth_ <= deepest; }
    bool start_object(std::size_t) override { return ++depth_ <= deepest; }
    bool end_array() override { return depth_-- > 0; }
    bool end_object() override { return depth_-- > 0; }
    bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) override { return false; }

    bool null() override { return true; }
    bool boolean(bool) override { return true; }
    bool number_integer(number_integer_t) override { return true; }
    bool number_unsigned(number_unsigned_t) override { return true; }
    bool string(string_t&) override { return true; }
    bool key(string_t&) override { return true; }

    // tutti sends neither, and a real number need not fit the integer that it is read into.
    bool number_float(number_float_t, const string_t&) override { return false; }
    bool binary(binary_t&) override { return false; }

private:
    static constexpr int deepest = 16;
    int depth_ = 0;
};

}  // namespace

std::optional<nlohmann::json> read_msgpack(std::string_view bytes) {
    DepthCheck check;
    if (!nlohmann::json::sax_parse(bytes, &check, nlohmann::json::input_format_t::msgpack)) return std::nullopt;
    return std::make_optional(nlohmann::json::from_msgpack(bytes));
}

}  // namespace tutti::detail
