#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace nccl_ucx::cli {

using Json = nlohmann::json;

inline Json orNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace nccl_ucx::cli
