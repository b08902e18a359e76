// What a member says about its tensors.
#pragma once

#include <tutti/buffer.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail::checkpoint {

/// How much of a tensor is in transit at a time.
inline constexpr std::size_t piece_bytes = std::size_t{1} << 20;

/// Begins the names of optional tensors. A load leaves one as it is if it was not saved, and passes over one that is
/// not added. They do not make a checkpoint that of another model.
inline constexpr std::string_view trainer_prefix = "__trainer__/";

/// Begins the names of what a member's rounding has left out. An elastic loop drops a lost member's, and copies none.
inline constexpr std::string_view feedback_prefix = "__trainer__/the error feedback/";

using Extents = std::vector<std::size_t>;

enum class Distribution : std::uint8_t { shared, own, shard };

/// Stands for a list of members, which would be too long to send with each tensor.
struct Sharers {
    int first = 0;
    int count = 0;
    std::uint64_t fingerprint = 0;

    auto operator<=>(const Sharers&) const = default;
};

struct Description {
    std::string name;
    ElementType type = ElementType::uint8;  ///< Opaque and complex elements are described as their bytes.
    Extents shape;                          ///< Never empty.
    Distribution distribution = Distribution::own;
    Sharers sharers;
    std::size_t first_row = 0;
    std::size_t total_rows = 0;
};

void tutti_serialize(auto& archive, Description& value) {
    archive(value.name, value.type, value.shape, value.distribution, value.sharers, value.first_row, value.total_rows);
}

struct Tensor {
    Description description;
    Buffer buffer;
};

inline std::size_t bytes_of(const Tensor& tensor) noexcept {
    return tensor.buffer.count() * tensor.buffer.element_size();
}

/// Describes `buffer` as a member's own. Throws `Errc::invalid_argument` if it or its name cannot be saved.
Description describe_tensor(std::string_view name, const Buffer& buffer);

/// Waits for the calling thread's default stream if a tensor is on that: to a worker it would mean another stream.
void await_thread_streams(const std::vector<Tensor>& tensors);

/// Throws `Errc::invalid_argument` if no file could hold that many.
std::size_t byte_count(ElementType type, const Extents& shape);

/// "float32 [3, 4]".
std::string type_and_shape_text(ElementType type, const Extents& shape);

}  // namespace tutti::detail::checkpoint
