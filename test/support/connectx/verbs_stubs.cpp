// meson.build gives these the names of the functions whose arguments do not matter.
#include <cerrno>

extern "C" {

int giveZero() {
  return 0;
}

int giveOne() {
  return 1;
}

int giveMinusOne() {
  return -1;
}

const char* giveText() {
  return "(unnamed)";
}

int refuseCall() {
  return errno = EOPNOTSUPP;
}

void* refuseObject() {
  errno = EOPNOTSUPP;
  return nullptr;
}

}  // extern "C"
