#define CATCH_CONFIG_RUNNER  // Catch2 2 compiles its implementation here
#include "support/catch.h"

int main(int argc, char** argv) {
  return Catch::Session().run(argc, argv);
}
