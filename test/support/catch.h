// Catch2, whichever major version the build found. Tests use only what 2 and 3 have in common.
#pragma once

#if NCCL_UCX_CATCH_MAJOR >= 3
#include <catch2/catch_session.hpp>
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

namespace nccl_ucx::test {

// For CHECK_THAT and CHECK_THROWS_WITH.
inline auto containsText(const std::string& text) {
#if NCCL_UCX_CATCH_MAJOR >= 3
  return Catch::Matchers::ContainsSubstring(text);
#else
  return Catch::Matchers::Contains(text);
#endif
}

}  // namespace nccl_ucx::test
