#include "collectives/calls/adasum.hpp"

#include "collectives/calls/checks.hpp"

namespace tutti::detail {

std::unique_ptr<Procedure> adasum(const Call& /*call*/, std::span<const View> /*inputs*/,
                                  std::span<const View> /*outputs*/, const Membership& /*membership*/,
                                  BlockPool& /*pool*/) {
    refuse("passed op adasum, which is not supported");
}

}  // namespace tutti::detail
