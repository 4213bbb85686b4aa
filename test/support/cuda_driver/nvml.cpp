// UCX's CUDA module does not load without this library and this function.
extern "C" const char* nvmlErrorString(int /*error*/) {
  return "refused by the stand-in";
}
